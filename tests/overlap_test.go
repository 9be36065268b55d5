package tests

import (
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"
)

// seenAt returns the flags that name a history of one switch, which has recorded a segment from each of some ports.
func seenAt(t *testing.T, switchName string, epoch uint32, firstPort, ports int) []string {
	b := &store.Batch{Switch: switchName, Epoch: epoch, Clock: store.Clock{Wall: newYear.UnixNano()}}
	b.Records = make([]byte, ports*store.RecordSize)
	for i := range ports {
		b.Record(i).Set(&store.Fields{
			Seq: uint32(i), Proto: 6, FrameLen: 60, SwitchTime: uint64(i) * uint64(time.Microsecond), TransportOffset: 20,
			IPHeader: testkit.IPv4(1, 2, 6, 0, nil), TransportHeader: testkit.TCP(uint16(firstPort+i), 443, 1, 1, ack, nil, 0),
		})
		b.Record(i).Seal(epoch)
	}
	dir := t.TempDir()
	w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true})
	check(t, err)
	w.Append(b)
	check(t, w.Close())
	return []string{"--store", dir}
}

func TestAnAnswerWithAPacketFromTwoSwitchesSaysSo(t *testing.T) {
	h := host{T: t}
	leaf, spine := seenAt(t, "leaf", 1, 0, 10), seenAt(t, "spine", 2, 9, 10)
	apart, busy := seenAt(t, "apart", 3, 100, 10), seenAt(t, "busy", 4, 100, 20_000)
	export := "export --force --out " + t.TempDir()
	for _, c := range []struct {
		question string
		other    []string
		says     string
	}{
		{export + "/a", spine, "Wireshark"},
		{export + "/b --format parquet", spine, "counted twice"},
		{"top", spine, "the same flows"},
		{"series --step 1s", spine, "counted twice"},
		{"top", busy, "several switches"},
		{"top", apart, ""},
		{export + "/a", apart, ""},
		{export + "/a --switch leaf", spine, ""},
		{"top not port 9", spine, ""},
		{"top --group switch,src", spine, ""},
	} {
		note := h.run("collector", append(strings.Fields(c.question), append(c.other, leaf...)...)...).stderr
		if !strings.Contains(note, c.says) || strings.Contains(note, "--switch") != (c.says != "") {
			t.Errorf("%s says: %s", c.question, note)
		}
	}
}
