package drops

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/store"
)

// wantExample checks that a row's example is a flow's packet, as it was seen at some time.
func wantExample(t *testing.T, result Result, from, to string, flow int, at time.Duration) {
	t.Helper()
	i := slices.IndexFunc(result.Rows, func(r Row) bool { return r.From == from && r.To == to })
	if i < 0 {
		t.Fatalf("no row leads from %s to %s: %s", from, to, rowsText(result.Rows))
	}
	got := result.Rows[i].Example
	slices.SortFunc(got.Ends[:], netip.AddrPort.Compare)
	client := netip.AddrPortFrom(netip.MustParseAddr("203.0.113.1"), uint16(40000+flow))
	server := netip.MustParseAddrPort("198.51.100.2:443")
	want := Example{Ends: [2]netip.AddrPort{server, client}, Proto: ipproto.TCP, HasPorts: true, Time: start.Add(at).UnixNano()}
	if got != want {
		t.Errorf("from %s to %s: got %+v, want %+v", from, to, got, want)
	}
}

func TestARowsExampleIsItsEarliestPacket(t *testing.T) {
	f := &fabric{T: t}
	f.transfer(0, 1000, "ABC", diesBefore("B", 500))
	f.transfer(1, 1000, "ABC", diesBefore("B", 200, 800))
	f.transfer(2, 1000, "ABC", diesBefore("C", 700))
	f.transfer(3, 1000, "ABC", except("C", 300, 310, func(s *seen) { s.drop = new(store.DropQueueFull) }, nil))
	result := f.ask(Request{})
	wantExample(t, result, "A", "B", 1, 200*ms)
	wantExample(t, result, "B", "C", 2, 700*ms+hopTime)
	wantExample(t, result, "C", "C", 3, 300*ms+2*hopTime)
}

func TestARowsExampleIsUncertainOnlyIfNoneIsProved(t *testing.T) {
	doubtful := except("B", 100, 101, isLost, nil)
	f := &fabric{T: t}
	f.transfer(0, 1000, "AB", doubtful)
	wantExample(t, f.ask(Request{}), "A", "B", 0, 100*ms)

	f = &fabric{T: t}
	f.transfer(0, 1000, "AB", doubtful)
	f.transfer(1, 1000, "AB", diesBefore("B", 900))
	wantExample(t, f.ask(Request{}), "A", "B", 1, 900*ms)
}

func TestALinkThatWasAlwaysDeadHasAnExample(t *testing.T) {
	f := &fabric{T: t}
	f.transfer(4, 100, "AB", nil)
	f.transfer(5, 100, "C", nil)
	wantExample(t, f.ask(Request{Path: []string{"A", "B", "C"}}), "B", "C", 4, hopTime)
}
