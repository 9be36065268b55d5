package engine

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/roce"
)

// pair is a responder with one queue pair, and what a peer needs to write to it.
type pair struct {
	*Receiver
	qp      QueuePair
	region  []byte
	path    roce.Path
	write   roce.Write
	payload []byte
	replies []roce.Frame
}

func newPair(t testing.TB, form roce.Form, transport roce.Transport, size int) *pair {
	p := &pair{region: make([]byte, size), payload: bytes.Repeat([]byte{7}, recordSize)}
	p.path = roce.Path{Form: form, SrcMAC: roce.MAC{2, 1}, DstMAC: memoryMAC}
	p.path.Src, p.path.Dst = netip.MustParseAddr("2001:db8::1"), memoryIPv6
	if form == roce.V2IPv4 {
		p.path.Src, p.path.Dst = netip.MustParseAddr("192.0.2.1"), memoryIPv4
	}
	r := new(Responder)
	var err error
	p.qp, err = r.Open(Peer{Form: form, Transport: transport, Addr: p.path.Src, QP: 9}, p.region, memoryMAC, p.path.Dst)
	testkit.Check(t, err)
	p.Receiver = r.NewReceiver(func(frame []byte) {
		var f roce.Frame
		testkit.Check(t, f.Parse(slices.Clone(frame)))
		p.replies = append(p.replies, f)
	})
	e := p.qp.Endpoint()
	p.write = roce.Write{Transport: transport, DestQP: e.QP, PSN: e.FirstPSN, VA: e.VA, RKey: e.RKey}
	return p
}

// frame returns the WRITE with the n-th PSN, to slot n.
func (p *pair) frame(n int) []byte {
	w := p.write
	w.PSN = w.PSN.Add(n)
	w.VA += uint64(n * recordSize)
	return p.path.AppendWrite(nil, w, p.payload)
}

func (p *pair) send(numbers ...int) {
	var frames [][]byte
	for _, n := range numbers {
		frames = append(frames, p.frame(n))
	}
	p.Handle(frames)
}

func (p *pair) written() (slots []int) {
	for n := range len(p.region) / recordSize {
		if slices.Max(p.region[n*recordSize:][:recordSize]) != 0 {
			slots = append(slots, n)
		}
	}
	return slots
}

func (p *pair) causes() Causes {
	c, _ := p.qp.Causes()
	return c
}

func TestAWrongFrameWritesNothingAndIsCounted(t *testing.T) {
	faults := map[string]func(p *pair){
		"rkey":           func(p *pair) { p.write.RKey++ },
		"QP":             func(p *pair) { p.write.DestQP ^= 1 << 20 },
		"source":         func(p *pair) { p.path.Src = p.path.Src.Next() },
		"destination":    func(p *pair) { p.path.Dst = p.path.Dst.Next() },
		"MAC":            func(p *pair) { p.path.DstMAC[5]++ },
		"transport":      func(p *pair) { p.write.Transport ^= roce.UC },
		"below":          func(p *pair) { p.write.VA -= recordSize + 1 },
		"across the end": func(p *pair) { p.write.VA += 14*recordSize + 1 },
		"round 2^64":     func(p *pair) { p.write.VA = 1<<64 - recordSize - 64 },
		"past the MTU":   func(p *pair) { p.payload = bytes.Repeat([]byte{7}, PathMTU+4) },
		"length":         nil, // these two are made in the built frame
		"ICRC":           nil,
	}
	for name, fault := range faults {
		for _, form := range []roce.Form{roce.V1, roce.V2IPv4, roce.V2IPv6} {
			for _, transport := range []roce.Transport{roce.UC, roce.RC} {
				p := newPair(t, form, transport, 16*recordSize)
				p.send(0) // so that the fast path has its template
				if fault != nil {
					fault(p)
				}
				frame := p.frame(1)
				switch name {
				case "length":
					frame = testkit.EditRoCE(frame, func(f *roce.Frame) { f.RETH[15] = 64 })
				case "ICRC":
					frame[len(frame)-9] ^= 1
				}
				p.Handle([][]byte{frame})

				c := p.causes()
				counted := c.Refused + c.BadICRC + p.responder.Counters()["unknown_qp"]
				rightCause := (c.BadICRC == 1) == (name == "ICRC")
				if !slices.Equal(p.written(), []int{0}) || counted != 1 || !rightCause {
					t.Errorf("%s, %v %v: wrote %v, counted %+v", name, form, transport, p.written(), c)
				}
			}
		}
	}
}

func TestUCTakesFramesInAnyOrder(t *testing.T) {
	p := newPair(t, roce.V2IPv4, roce.UC, 16*recordSize)
	p.send(0, 1, 4, 5, 2, 2, 5, 6)
	if !slices.Equal(p.written(), []int{0, 1, 2, 4, 5, 6}) || p.causes() != (Causes{Reordered: 1, Duplicate: 2}) || len(p.replies) != 0 {
		t.Errorf("wrote %v, counted %+v", p.written(), p.causes())
	}
}

func TestRCSendsOneNAKAndWaits(t *testing.T) {
	p := newPair(t, roce.V2IPv6, roce.RC, 16*recordSize)
	p.send(0, 1, 3, 4, 5, 2, 3)
	if !slices.Equal(p.written(), []int{0, 1, 2, 3}) || len(p.replies) != 1 {
		t.Fatalf("wrote %v, with %d replies", p.written(), len(p.replies))
	}
	nak := p.replies[0]
	asksForThird := nak.AETH.Syndrome() == roce.NAKSequence && nak.BTH.PSN() == p.write.PSN.Add(2)
	if !asksForThird || nak.BTH.DestQP() != 9 || !nak.ICRCGood() {
		t.Errorf("the NAK is %+v", nak)
	}
	p.write.RKey++
	p.send(4)
	p.write.RKey--
	p.send(4)
	if len(p.written()) != 4 || p.qp.Err() == nil || p.replies[1].AETH.Syndrome() != roce.NAKRemoteAccess {
		t.Errorf("after a wrong rkey it wrote %v, with error %v", p.written(), p.qp.Err())
	}
}

func TestAClosedQueuePairTakesNothing(t *testing.T) {
	p := newPair(t, roce.V1, roce.UC, 16*recordSize)
	p.send(0)
	testkit.Check(t, p.qp.Close())
	p.send(1)
	if len(p.written()) != 1 {
		t.Error(p.written())
	}
}

// lap returns a function that sends the same 256 frames again, in sequence.
func (p *pair) lap() func() {
	frames := make([][]byte, 256)
	for n := range frames {
		frames[n] = p.frame(n)
	}
	return func() {
		p.qp.(*softQP).nextPSN = p.write.PSN
		p.Handle(frames)
	}
}

func TestResponderAllocatesNothing(t *testing.T) {
	p := newPair(t, roce.V2IPv4, roce.UC, 256*recordSize)
	allocs := testing.AllocsPerRun(100, p.lap())
	if allocs != 0 || len(p.written()) != 256 {
		t.Errorf("%v allocations for %d frames", allocs, len(p.written()))
	}
}

func BenchmarkResponder(b *testing.B) {
	lap := newPair(b, roce.V2IPv4, roce.UC, 256*recordSize).lap()
	b.ReportAllocs()
	for done := 0; done < b.N; done += 256 {
		lap()
	}
}

// FuzzResponder changes a good frame. The fast path must do just what the full checks do.
func FuzzResponder(f *testing.F) {
	for at := range uint8(80) {
		f.Add(at, []byte{1 << (at % 8)}, at, uint8(255))
	}
	f.Fuzz(func(t *testing.T, at uint8, change []byte, mode, length uint8) {
		form := roce.Form(1 + mode%3)
		transport := roce.Transport(mode/3%2) * roce.UC
		mendICRC := mode&64 == 0

		// Two responders with the same queue pair.
		fast := newPair(t, form, transport, 4*recordSize)
		slow := newPair(t, form, transport, 4*recordSize)
		twin := slow.qp.(*softQP)
		twin.endpoint = fast.qp.Endpoint()
		twin.va = fast.qp.Endpoint().VA
		twin.nextPSN = fast.write.PSN
		slow.write = fast.write

		frame := fast.frame(1)
		changed := frame[min(int(at), len(frame)):]
		for i := range min(len(change), len(changed)) {
			changed[i] ^= change[i]
		}
		frame = frame[:min(int(length), len(frame))]
		if mendICRC {
			frame = testkit.EditRoCE(frame, func(*roce.Frame) {})
		}

		fast.send(0)
		slow.send(0)
		twin.template = template{} // without one, a frame takes the full checks
		fast.Handle([][]byte{frame})
		slow.Handle([][]byte{frame})
		if !bytes.Equal(fast.region, slow.region) || fast.causes() != slow.causes() || len(fast.replies) != len(slow.replies) {
			t.Errorf("fast wrote %v and counted %+v; slow %v and %+v", fast.written(), fast.causes(), slow.written(), slow.causes())
		}
	})
}
