package crcsum

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"
)

// program is what the P4 says of its macros, and of where the fields of a frame lie from its BTH on.
type program struct {
	macros map[string]string
	fields map[string][2]int
}

func readProgram(t *testing.T) program {
	var source string
	for _, name := range []string{"include/headers.p4", "tna/types.p4", "tna/crc.p4"} {
		text, err := os.ReadFile(testkit.Root("p4src", name))
		testkit.Check(t, err)
		source += strings.ReplaceAll(string(text), "\\\n", " ")
	}
	all := func(pattern, text string) [][]string {
		return regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
	}
	p, at := program{map[string]string{}, map[string][2]int{}}, 0
	for _, macro := range all(`#define (\w+) (.*)`, source) {
		p.macros[macro[1]] = macro[2]
	}
	for _, header := range all(`(\w+_h) (\w+);`, all(`(?s)struct ringtap_frame_t \{.*?(ringtap_bth_h .*?)\}`, source)[0][1]) {
		for _, field := range all(`bit<(\d+)> (\w+);`, p.expand(all(`(?s)header `+header[1]+` \{(.*?)\}`, source)[0][1])) {
			bits, _ := strconv.Atoi(field[1])
			p.fields["frame."+header[2]+"."+field[2]], at = [2]int{at, at + bits/8}, at+bits/8
		}
	}
	return p
}

func (p program) expand(text string) string {
	return regexp.MustCompile(`RINGTAP_\w+`).ReplaceAllStringFunc(text, func(name string) string { return p.expand(p.macros[name]) })
}

// hash is the chip's hash of a field list: the bare polynomial, reflected.
func (p program) hash(list string, fromBTH []byte) (crc uint32) {
	for name := range strings.SplitSeq(p.expand(list), ",") {
		field := make([]byte, 4)
		if name = strings.TrimSpace(name); name != "32w0" {
			field = fromBTH[p.fields[name][0]:p.fields[name][1]]
		}
		for _, b := range field {
			crc ^= uint32(b)
			for range 8 {
				crc = crc>>1 ^ 0xedb88320*(crc&1)
			}
		}
	}
	return crc
}

func TestTheChipsPartsAndTheControllersConstantsGiveBothCRCs(t *testing.T) {
	p, random := readProgram(t), rand.New(rand.NewPCG(1, 0))
	if got := p.macros["RINGTAP_POLYNOMIAL"]; !strings.HasSuffix(got, "(0x04c11db7, true, false, false, 0, 0)") {
		t.Fatal("the hash is another:", got)
	}
	for i := range 300 {
		form := []roce.Form{roce.V1, roce.V2IPv4, roce.V2IPv6}[i%3]
		path := roce.Path{
			Form: form, SrcMAC: roce.MAC{2, 5: byte(i)}, DstMAC: roce.MAC{2, 5: 1}, Tagged: i%2 == 0, TCI: 7, TrafficClass: byte(i) << 2, SrcPort: uint16(61000 + i),
			Src: netip.AddrFrom16([16]byte{0x20, 15: byte(i)}), Dst: netip.MustParseAddr("2001:db8::2"),
		}
		if form == roce.V2IPv4 {
			path.Src, path.Dst = netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}), netip.MustParseAddr("198.51.100.2")
		}
		w := roce.Write{Transport: roce.Transport(i/6%2) * roce.UC, DestQP: random.Uint32() >> 8, PSN: roce.PSN(random.Uint32() >> 8), RKey: random.Uint32(), VA: random.Uint64()}
		epoch, record := random.Uint32(), new(store.Record)
		for j := range record {
			record[j] = byte(random.Uint32())
		}
		record.Seal(epoch)
		e := p4rt.Entry{
			Action: map[roce.Form]string{roce.V1: p4src.WriteV1, roce.V2IPv4: p4src.WriteV2IPv4, roce.V2IPv6: p4src.WriteV2IPv6}[form],
			Params: map[string]p4rt.Value{
				"epoch": p4rt.Uint(epoch), "src_mac": p4rt.Bytes(path.SrcMAC[:]), "dst_mac": p4rt.Bytes(path.DstMAC[:]), "tagged": p4rt.Bool(path.Tagged), "tci": p4rt.Uint(path.TCI),
				"traffic_class": p4rt.Uint(path.TrafficClass), "src": p4rt.Addr(path.Src), "dst": p4rt.Addr(path.Dst), "sport": p4rt.Uint(path.SrcPort),
				"opcode": p4rt.Uint(w.Transport.Opcode(roce.WriteOnly)), "qp": p4rt.Uint(w.DestQP), "rkey": p4rt.Uint(w.RKey), "va": p4rt.Uint(w.VA),
			},
		}
		AddConstants(e)
		frame := path.AppendWrite(nil, w, record[:])
		packet, fromBTH := frame[path.PacketOffset():len(frame)-4], frame[path.BTHOffset():]
		seal := uint32(e.Params["seal_base"].Uint()) ^ p.hash("RINGTAP_SEAL_ORIGIN", fromBTH) ^ p.hash("RINGTAP_SEAL_IP", fromBTH) ^ p.hash("RINGTAP_SEAL_TRANSPORT", fromBTH)
		sum := uint32(e.Params["icrc_base"].Uint()) ^ p.hash("RINGTAP_ICRC_PLACE", fromBTH)
		if seal != binary.LittleEndian.Uint32(record[124:]) || sum != icrc.Checksum(form, packet) || e.Params["va_high"].Uint() != w.VA>>32 ||
			form == roce.V2IPv4 && e.Params["checksum"].Uint() != uint64(binary.BigEndian.Uint16(packet[10:])) {
			t.Fatalf("seal %08x and ICRC %08x for %x", seal, sum, frame)
		}
	}
}
