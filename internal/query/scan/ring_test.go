package scan

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"
)

// Cutting a file short gives its mapping the same signal as a disk that fails.
func TestARingFileThatFailsUnderAScanIsAnError(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.ring")
	ring, err := store.NewRing(store.RingOptions{Size: 2 << 20, Epoch: store.NewEpoch(), Path: path})
	testkit.Check(t, err)
	for n := range ring.Slots() {
		r := (*store.Record)(ring.Bytes()[n*store.RecordSize:])
		r.Set(&store.Fields{Seq: uint32(n)})
		r.Seal(ring.Epoch())
	}
	testkit.Check(t, ring.Close())

	n := &numbering{scope: new(Scope), coverage: new(Coverage)}
	err = Source{name: path}.ringItems(n, func(item) error { return os.Truncate(path, 0) })
	testkit.Says(t, err, path, "I/O error")
}
