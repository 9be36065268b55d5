package plan

import (
	"testing"

	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/p4src"
)

// Whatever a switch holds at the notes' port, it reads as a note that is written back as the same entry, so it can be deleted.
func FuzzNotes(f *testing.F) {
	f.Add([]byte("\x03base...epocsecs"), []byte("localhost"), uint32(2<<16|7470))
	f.Add([]byte{1}, []byte{}, uint32(tallyKind<<16))
	f.Fuzz(func(t *testing.T, src, dst []byte, qp uint32) {
		entry := Note{}.entry()
		entry.Match["src"] = p4rt.Equal(p4rt.Bytes(p4rt.Bytes(src).Padded(16)))
		entry.Match["dst"] = p4rt.Equal(p4rt.Bytes(p4rt.Bytes(dst).Padded(16)))
		entry.Match["qp"] = p4rt.Equal(p4rt.Uint(qp % (1 << 24)))
		note := decodeNote(entry)
		if note.entry().Key() != entry.Key() {
			t.Errorf("%s is written back as %s", entry.Key(), note.entry().Key())
		}
		state := NewSwitch([]p4rt.Entry{entry}, Counters{Cells: [p4src.Cells]uint64{}})
		sent, _ := state.Sent(note.Epoch, nil)
		if sent != 0 {
			t.Errorf("a switch that has sent nothing counts %d", sent)
		}
	})
}
