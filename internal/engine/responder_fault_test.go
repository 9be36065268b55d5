package engine

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/roce"
)

// mapFile returns a file of size bytes, and its mapping. Cutting the file short gives the signal of a disk that fails.
func mapFile(t *testing.T, size int) (*os.File, []byte) {
	file, err := os.OpenFile(testkit.WriteFile(t, "ring", make([]byte, size)), os.O_RDWR, 0)
	testkit.Check(t, err)
	mapping, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	testkit.Check(t, err)
	t.Cleanup(func() {
		testkit.Check(t, unix.Munmap(mapping))
		testkit.Check(t, file.Close())
	})
	return file, mapping
}

// beside returns another queue pair of the same responder.
func (p *pair) beside(t *testing.T, region []byte) *pair {
	peer := Peer{Form: p.path.Form, Transport: p.write.Transport, Addr: p.path.Src}
	qp, err := p.responder.Open(peer, region, memoryMAC, p.path.Dst)
	testkit.Check(t, err)
	e := qp.Endpoint()
	write := roce.Write{Transport: peer.Transport, DestQP: e.QP, PSN: e.FirstPSN, VA: e.VA, RKey: e.RKey}
	return &pair{Receiver: p.Receiver, qp: qp, region: region, path: p.path, write: write, payload: p.payload}
}

func TestARegionThatFailsCostsOnlyItsQueuePair(t *testing.T) {
	page := os.Getpagesize()
	perPage := page / recordSize
	for _, transport := range []roce.Transport{roce.UC, roce.RC} {
		for _, goodPages := range []int{0, 1} { // it fails in the full checks, or in the middle of a fast batch
			healthy := newPair(t, roce.V2IPv4, transport, 2*page)
			file, mapping := mapFile(t, 2*page)
			failing := healthy.beside(t, mapping)
			testkit.Check(t, file.Truncate(int64(goodPages*page)))

			var frames [][]byte
			var all []int
			for n := range 2 * perPage {
				frames = append(frames, healthy.frame(n), failing.frame(n))
				all = append(all, n)
			}
			healthy.Handle(frames)

			if !slices.Equal(healthy.written(), all) || healthy.causes() != (Causes{}) || healthy.qp.Err() != nil {
				t.Errorf("the healthy one has the slots %v, %+v and %v", healthy.written(), healthy.causes(), healthy.qp.Err())
			}
			testkit.Says(t, failing.qp.Err(), "I/O error")
			want := Causes{Refused: uint64((2 - goodPages) * perPage)}
			if failing.causes() != want {
				t.Errorf("the failing one counts %+v, not %+v", failing.causes(), want)
			}
		}
	}
}
