package capture

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/roce"
)

// pcapOf returns a capture file whose frames are cut at snap bytes.
func pcapOf(order binary.AppendByteOrder, link uint32, snap int, frames ...[]byte) []byte {
	b := order.AppendUint16(order.AppendUint16(order.AppendUint32(nil, pcapMicroseconds), 2), 4)
	b = order.AppendUint32(order.AppendUint32(order.AppendUint64(b, 0), uint32(snap)), link)
	for i, frame := range frames {
		kept := frame[:min(len(frame), snap)]
		b = order.AppendUint32(order.AppendUint32(b, uint32(i)), 5)
		b = append(order.AppendUint32(order.AppendUint32(b, uint32(len(kept))), uint32(len(frame))), kept...)
	}
	return b
}

func verify(t testing.TB, file []byte) (*Verdict, error) {
	r, err := NewReader(bytes.NewReader(file), "test.pcap")
	if err != nil {
		return nil, err
	}
	return Verify(t.Context(), r)
}

func TestLinuxsFramesGiveTheExpectedFigures(t *testing.T) {
	table, err := os.ReadFile("testdata/kernel/EXPECTED.tsv")
	testkit.Check(t, err)
	for _, line := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		want := strings.Split(line, "\t")
		file, err := os.ReadFile("testdata/kernel/" + want[0])
		testkit.Check(t, err)
		v, err := verify(t, file)
		testkit.Check(t, err)
		if got := fmt.Sprint(v.Frames, v.RoCEV1+v.RoCEV2, v.ICRCGood, v.ICRCBad, v.PSNMissing, v.NAKs); got != strings.Join(want[1:7], " ") {
			t.Errorf("%s: got %s, want %v", want[0], got, want[1:7])
		}
		if want[0] == "rc_psn_nak.pcap" && v.PSNDuplicate != 4 {
			t.Errorf("%d duplicates, want 4", v.PSNDuplicate)
		}
	}
}

// op is a packet from host A to B, or back if it is a response. size is a READ's length, or else the bytes after the BTH.
type op struct {
	opcode    roce.Opcode
	psn, size int
}

func (o op) frame(form roce.Form) []byte {
	path := roce.Path{Form: form, Src: netip.MustParseAddr("192.0.2.1"), Dst: netip.MustParseAddr("192.0.2.2")}
	if o.opcode.IsResponse() {
		path = path.Reverse()
	}
	body := make([]byte, o.size)
	if o.opcode.Operation() == roce.ReadRequest {
		body = binary.BigEndian.AppendUint32(make([]byte, 12), uint32(o.size))
	}
	bth := binary.BigEndian.AppendUint32([]byte{byte(o.opcode), 0, 0xff, 0xff, 0, 0, 0, 17}, uint32(roce.PSN(0).Add(o.psn)))
	return testkit.EditRoCE(slices.Concat(path.AppendHeaders(nil, 16+len(body)), bth, body, make([]byte, 4)), func(*roce.Frame) {})
}

func TestEachOpcodesPSNRules(t *testing.T) {
	const send, first, last, read, response, middle, end, only, ack, add, ud, cnp = 4, 0, 2, 0x0c, 0x0d, 0x0e, 0x0f, 0x10, 0x11, 0x14, 0x64, 0x81
	for name, c := range map[string]struct {
		ops                []op
		missing, duplicate uint64
	}{
		"sends, across the wrap":         {ops: []op{{first, -2, 1024}, {last, -1, 8}, {send, 0, 8}, {ack, 0, 4}, {add, 1, 28}}},
		"one ACK for several":            {ops: []op{{send, 1, 8}, {send, 2, 8}, {ack, 2, 4}, {send, 3, 8}, {send, 4, 8}, {ack, 4, 4}, {ack, 4, 4}}},
		"a READ takes its response's":    {ops: []op{{read, 1, 3000}, {response, 1, 1028}, {middle, 2, 1024}, {end, 3, 956}, {send, 4, 8}}},
		"READs with no response in view": {ops: []op{{read, 1, 65536}, {read, 17, 65536}, {read, 33, 0}, {send, 34, 8}}},
		"responses between other work":   {ops: []op{{read, 1, 8}, {only, 1, 12}, {send, 2, 8}, {read, 3, 8}, {only, 3, 12}}},
		"datagrams and CM":               {ops: []op{{ud, 7, 264}, {ud, 7, 264}, {ud, 99, 264}, {cnp, 0, 16}, {cnp, 0, 16}}},
		"a lost send":                    {ops: []op{{send, 1, 8}, {send, 4, 8}}, missing: 2},
		"a lost response":                {ops: []op{{read, 1, 3000}, {response, 1, 1028}, {end, 3, 956}}, missing: 1},
		"a loss after a READ":            {ops: []op{{read, 1, 2048}, {response, 1, 1028}, {end, 2, 1028}, {send, 4, 8}}, missing: 1},
		"go back N":                      {ops: []op{{send, 1, 8}, {send, 3, 8}, {send, 2, 8}, {send, 3, 8}}, duplicate: 1},
	} {
		for _, form := range []roce.Form{roce.V1, roce.V2IPv4} {
			var frames [][]byte
			for _, o := range c.ops {
				frames = append(frames, o.frame(form))
			}
			v, err := verify(t, pcapOf(binary.BigEndian, 1, MaxPacket, frames...))
			if testkit.Check(t, err); v.PSNMissing != c.missing || v.PSNDuplicate != c.duplicate || v.ICRCGood != uint64(len(frames)) {
				t.Errorf("%s, %v: %+v", name, form, v)
			}
			for snap := 1; snap < 100; snap++ {
				if v, _ := verify(t, pcapOf(binary.LittleEndian, 1, snap, frames...)); v.ICRCBad != 0 || v.PSNMissing > c.missing || v.ICRCGood+v.Truncated != v.RoCEV1+v.RoCEV2 {
					t.Fatalf("%s, %v, cut at %d: %+v", name, form, snap, v)
				}
			}
		}
	}
}

func TestAFlippedBitIsFoundUnlessARouterMayFlipIt(t *testing.T) {
	good := op{4, 1, 8}.frame(roce.V2IPv4)
	for at, bad := range map[int]uint64{5: 0, 15: 0, 22: 0, 24: 0, 40: 0, 46: 0, 18: 1, 34: 1, 44: 1, 55: 1, len(good) - 1: 1} {
		frame := slices.Clone(good)
		frame[at] ^= 1
		if v, _ := verify(t, pcapOf(binary.BigEndian, 1, MaxPacket, frame)); v.ICRCBad != bad || v.Sound() != (bad == 0) {
			t.Errorf("byte %d: %+v", at, v)
		}
	}
}

func TestEveryLinkTypeGivesTheSameFrame(t *testing.T) {
	frame := op{4, 1, 8}.frame(roce.V2IPv4)
	for link, header := range map[uint32][]byte{
		113: append(make([]byte, 14), 8, 0), 276: append([]byte{8, 0}, make([]byte, 18)...), 101: nil, 228: nil, 0: {2, 0, 0, 0},
	} {
		r, err := NewReader(bytes.NewReader(pcapOf(binary.LittleEndian, link, MaxPacket, slices.Concat(header, frame[14:]))), "test")
		testkit.Check(t, err)
		var p Packet
		if testkit.Check(t, r.Next(&p)); !bytes.Equal(p.Data, frame) || p.Length != len(frame) || p.Time != 5000 {
			t.Errorf("link type %d gives %+v", link, p)
		}
	}
}

func FuzzCapture(f *testing.F) {
	le := binary.LittleEndian
	block := func(kind uint32, body ...byte) []byte {
		return le.AppendUint32(append(le.AppendUint32(le.AppendUint32(nil, kind), uint32(12+len(body))), body...), uint32(12+len(body)))
	}
	frame := append(op{0x0c, 1, 3000}.frame(roce.V1), 0, 0)
	f.Add(pcapOf(le, 1, 200, frame, op{4, 9, 8}.frame(roce.V1)))
	f.Add(slices.Concat(block(0x0a0d0d0a, le.AppendUint64(le.AppendUint64(nil, 1<<32|byteOrderMagic), 0)...),
		block(blockInterface, 1, 0, 0, 0, 0, 0, 0, 0, optionResolution, 0, 1, 0, 9, 0, 0, 0),
		block(blockEnhancedPacket, append(le.AppendUint32(le.AppendUint32(make([]byte, 12), 88), 88), frame...)...)))
	f.Fuzz(func(t *testing.T, file []byte) {
		if v, err := verify(t, file); err != nil {
			testkit.Says(t, err, "test.pcap")
		} else if v.ICRCGood+v.ICRCBad+v.Truncated != v.RoCEV1+v.RoCEV2 {
			t.Errorf("%+v", v)
		}
	})
}
