package collector

import (
	"cmp"
	"net/netip"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/collector/books"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

const (
	switchAddress = "192.0.2.1"
	protoTCP      = 6
	protoUDP      = 17
)

var check = testkit.Check

// fixture is a collector on a link in memory.
type fixture struct {
	*testing.T
	*Collector
	link *engine.Memory
}

func start(t *testing.T, config Config) fixture {
	config.RingSize = cmp.Or(config.RingSize, 1<<20)
	link := engine.NewMemory(1<<20, true)
	c, err := Start(config, link)
	check(t, err)
	t.Cleanup(func() {
		check(t, c.Close())
		check(t, link.Close())
	})
	return fixture{t, c, link}
}

func request(name string) OpenRequest {
	source := books.Source{Switch: name, Form: roce.V2IPv4, Transport: roce.UC, MAC: "02:00:00:00:00:01", Address: switchAddress}
	return OpenRequest{ID: "first", Source: source}
}

func (f fixture) mustOpen(name string) Grant {
	f.Helper()
	grant, err := f.OpenStream(f.Context(), request(name))
	check(f, err)
	return grant
}

func (f fixture) mustClose(s Grant, sent *uint64) books.Ledger {
	f.Helper()
	closed, err := f.CloseStream(f.Context(), CloseRequest{Epoch: s.Target.Epoch, FinalSent: sent})
	check(f, err)
	return closed.Ledger
}

// send writes count records from first on, each of a UDP flow of its own.
func (f fixture) send(s Grant, first, count int) {
	to := s.Target
	path := roce.Path{
		Form:   roce.V2IPv4,
		DstMAC: roce.MAC{2, 0, 0, 0, 0, 2},
		Src:    netip.MustParseAddr(switchAddress),
		Dst:    netip.MustParseAddr(to.Address),
	}
	for n := first; n < first+count; n++ {
		var r store.Record
		r.Set(&store.Fields{
			Seq:             uint32(n),
			Proto:           protoUDP,
			IPHeader:        testkit.IPv4(1, 2, protoUDP, 0, nil),
			TransportHeader: testkit.UDP(uint16(n), 53, 0),
		})
		r.Seal(to.Epoch)
		write := roce.Write{
			Transport: roce.UC,
			DestQP:    to.QP,
			PSN:       roce.PSN(to.FirstPSN).Add(n),
			RKey:      s.RKey,
			VA:        to.VA + uint64(n)%to.Slots*store.RecordSize,
		}
		f.link.Send([][]byte{path.AppendWrite(nil, write, r[:])})
	}
}

// contents is what a history holds.
type contents struct {
	records map[string]int // by switch
	gap     store.Gap
	ledgers []store.ClosedStream
}

func readHistory(t *testing.T, dir string) contents {
	h, err := store.OpenHistory(dir)
	check(t, err)
	c := contents{records: map[string]int{}}
	check(t, h.Scan(time.Time{}, time.Time{}, func(b *store.Batch) error {
		if b.Len() > 0 {
			c.records[b.Switch] += b.Len()
		}
		c.gap.Add(b.Gap)
		return nil
	}))
	c.ledgers, err = h.ClosedStreams()
	check(t, err)
	return c
}
