package roce

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"net/netip"
	"testing"
)

func somePath(random *rand.Rand) Path {
	p := Path{
		Form: Form(1 + random.IntN(3)), SrcMAC: MAC{2, 1}, DstMAC: MAC{2, 2}, TrafficClass: uint8(random.Uint32()),
		Src: netip.MustParseAddr("2001:db8::1"), Dst: netip.MustParseAddr("2001:db8::2"),
	}
	if p.Form == V2IPv4 {
		p.Src, p.Dst = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	}
	if p.Form != V1 {
		p.SrcPort = uint16(random.Uint32())
	}
	p.Tagged = random.IntN(2) == 0
	if p.Tagged {
		p.TCI = uint16(random.Uint32())
	}
	return p
}

func TestWhatIsBuiltParsesBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for size := range 600 {
		path := somePath(random)
		payload := bytes.Repeat([]byte{byte(size)}, size)
		w := Write{
			Transport:  UC,
			DestQP:     random.Uint32N(1 << 24),
			PSN:        PSN(random.Uint32()).Add(0),
			AckRequest: size%2 == 0,
			VA:         random.Uint64(),
			RKey:       random.Uint32(),
		}
		frame := path.AppendWrite(nil, w, payload)
		var f Frame
		if err := f.Parse(append(frame, 1, 2, 3, 4)); err != nil { // with an FCS
			t.Fatal(err)
		}
		got := Write{
			Transport:  f.BTH.Opcode().Transport(),
			DestQP:     f.BTH.DestQP(),
			PSN:        f.BTH.PSN(),
			AckRequest: f.BTH.AckRequest(),
			VA:         f.RETH.VA(),
			RKey:       f.RETH.RKey(),
		}
		if f.Path != path || got != w || !bytes.Equal(f.Payload, payload) || int(f.RETH.Length()) != size || !f.ICRCGood() {
			t.Fatalf("%+v %+v came back as %+v", path, w, f)
		}

		err := f.Parse(frame[:len(frame)-1-random.IntN(16)])
		if !errors.Is(err, ErrTruncated) || f.PayloadLen != size {
			t.Fatalf("cut short: %v, payload of %d", err, f.PayloadLen)
		}

		err = f.Parse(path.Reverse().AppendAck(nil, 7, w.PSN, NAKSequence, 1))
		if err != nil || !f.AETH.Syndrome().IsNAK() || f.Dst != path.Src || !f.ICRCGood() {
			t.Fatalf("the NAK came back as %+v: %v", f, err)
		}
	}
}

func TestSizeOfARecordsFrame(t *testing.T) {
	v4 := netip.MustParseAddr("192.0.2.1")
	for form, want := range map[Form]int{V1: 214, V2IPv4: 202, V2IPv6: 222} {
		path := Path{Form: form, Src: v4, Dst: v4}
		got := len(path.AppendWrite(nil, Write{}, make([]byte, 128)))
		if got != want {
			t.Errorf("%v: %d bytes, want %d", form, got, want)
		}
	}
}

func TestPSNsWrap(t *testing.T) {
	for _, c := range []struct {
		from PSN
		step int
		to   PSN
	}{
		{from: 0xffffff, step: 1, to: 0},
		{from: 0, step: -1, to: 0xffffff},
		{from: 0xfffff0, step: 0x20, to: 0x10},
		{from: 5, step: 1<<23 - 1, to: 1<<23 + 4},
		{from: 5, step: -1 << 23, to: 1<<23 + 5},
	} {
		if c.from.Add(c.step) != c.to || c.to.Sub(c.from) != c.step {
			t.Errorf("%+v: Add gives %#x, Sub %d", c, c.from.Add(c.step), c.to.Sub(c.from))
		}
	}
}

func TestGID(t *testing.T) {
	got := MAC{0x24, 0x8a, 0x07, 0xa8, 0xfa, 0x22}.GID().String()
	if got != "fe80::268a:7ff:fea8:fa22" {
		t.Error(got)
	}
}

func FuzzParse(f *testing.F) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 12 {
		f.Add(somePath(random).AppendWrite(nil, Write{}, make([]byte, 5)))
		f.Add(somePath(random).AppendAck(nil, 1, 2, Ack, 3))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		var f Frame
		if err := f.Parse(frame); err != nil {
			return
		}
		fits := ethernetSize+len(f.Packet)+icrcSize <= len(frame)
		if len(f.BTH) != bthSize || len(f.Payload) != f.PayloadLen || !fits {
			t.Errorf("accepted as %+v", f)
		}
	})
}
