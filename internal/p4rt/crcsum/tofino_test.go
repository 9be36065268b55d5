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

// program is what the test reads from the P4 source.
type program struct {
	macros map[string]string
	// fields holds where each field of a frame lies, in bytes from the start of the BTH.
	fields map[string]span
}

type span struct{ start, end int }

var (
	macroPattern     = regexp.MustCompile(`#define (\w+) (.*)`)
	macroNamePattern = regexp.MustCompile(`RINGTAP_\w+`)
	fromBTHPattern   = regexp.MustCompile(`(?s)struct ringtap_frame_t \{.*?(ringtap_bth_h .*?)\}`)
	headerPattern    = regexp.MustCompile(`(\w+_h) (\w+);`)
	fieldPattern     = regexp.MustCompile(`bit<(\d+)> (\w+);`)
)

func readProgram(t *testing.T) program {
	var source string
	for _, name := range []string{"include/headers.p4", "tna/types.p4", "tna/crc.p4"} {
		text, err := os.ReadFile(testkit.Root("p4src", name))
		testkit.Check(t, err)
		source += strings.ReplaceAll(string(text), "\\\n", " ") // joins continued lines
	}
	p := program{macros: map[string]string{}, fields: map[string]span{}}
	for _, macro := range macroPattern.FindAllStringSubmatch(source, -1) {
		p.macros[macro[1]] = macro[2]
	}
	offset := 0
	headers := fromBTHPattern.FindStringSubmatch(source)[1]
	for _, header := range headerPattern.FindAllStringSubmatch(headers, -1) {
		headerType, headerName := header[1], header[2]
		body := regexp.MustCompile(`(?s)header ` + headerType + ` \{(.*?)\}`).FindStringSubmatch(source)[1]
		for _, field := range fieldPattern.FindAllStringSubmatch(p.expand(body), -1) {
			bits, err := strconv.Atoi(field[1])
			testkit.Check(t, err)
			p.fields["frame."+headerName+"."+field[2]] = span{offset, offset + bits/8}
			offset += bits / 8
		}
	}
	return p
}

func (p program) expand(text string) string {
	return macroNamePattern.ReplaceAllStringFunc(text, func(name string) string { return p.expand(p.macros[name]) })
}

// hash is the chip's hash of a field list: CRC-32 without the inversions at its start and end.
func (p program) hash(list string, fromBTH []byte) (crc uint32) {
	const reflectedPolynomial = 0xedb88320
	for name := range strings.SplitSeq(p.expand(list), ",") {
		name = strings.TrimSpace(name)
		field := make([]byte, 4)
		if name != "32w0" {
			field = fromBTH[p.fields[name].start:p.fields[name].end]
		}
		for _, b := range field {
			crc ^= uint32(b)
			for range 8 {
				crc = crc>>1 ^ reflectedPolynomial*(crc&1)
			}
		}
	}
	return crc
}

// nthPath goes through the forms, with and without a VLAN tag, every 6 values of n.
func nthPath(n int) roce.Path {
	path := roce.Path{
		Form:         []roce.Form{roce.V1, roce.V2IPv4, roce.V2IPv6}[n%3],
		SrcMAC:       roce.MAC{2, 0, 0, 0, 0, byte(n)},
		DstMAC:       roce.MAC{2, 0, 0, 0, 0, 1},
		Tagged:       n%2 == 0,
		TCI:          7,
		TrafficClass: byte(n) << 2,
		Src:          netip.AddrFrom16([16]byte{0x20, 15: byte(n)}),
		Dst:          netip.MustParseAddr("2001:db8::2"),
		SrcPort:      uint16(61000 + n),
	}
	if path.Form == roce.V2IPv4 {
		path.Src = netip.AddrFrom4([4]byte{192, 0, 2, byte(n)})
		path.Dst = netip.MustParseAddr("198.51.100.2")
	}
	return path
}

func streamEntry(path roce.Path, w roce.Write, epoch uint32) p4rt.Entry {
	actions := map[roce.Form]string{roce.V1: p4src.WriteV1, roce.V2IPv4: p4src.WriteV2IPv4, roce.V2IPv6: p4src.WriteV2IPv6}
	return p4rt.Entry{
		Action: actions[path.Form],
		Params: map[string]p4rt.Value{
			"epoch":         p4rt.Uint(epoch),
			"src_mac":       p4rt.Bytes(path.SrcMAC[:]),
			"dst_mac":       p4rt.Bytes(path.DstMAC[:]),
			"tagged":        p4rt.Bool(path.Tagged),
			"tci":           p4rt.Uint(path.TCI),
			"traffic_class": p4rt.Uint(path.TrafficClass),
			"src":           p4rt.Addr(path.Src),
			"dst":           p4rt.Addr(path.Dst),
			"sport":         p4rt.Uint(path.SrcPort),
			"opcode":        p4rt.Uint(w.Transport.Opcode(roce.WriteOnly)),
			"qp":            p4rt.Uint(w.DestQP),
			"rkey":          p4rt.Uint(w.RKey),
			"va":            p4rt.Uint(w.VA),
		},
	}
}

func TestTheChipsPartsAndTheControllersConstantsGiveBothCRCs(t *testing.T) {
	p := readProgram(t)
	polynomial := p.macros["RINGTAP_POLYNOMIAL"]
	if !strings.HasSuffix(polynomial, "(0x04c11db7, true, false, false, 0, 0)") {
		t.Fatal("the program does not use the hash that this test models:", polynomial)
	}
	random := rand.New(rand.NewPCG(1, 0))
	for i := range 300 {
		path := nthPath(i)
		w := roce.Write{
			Transport: []roce.Transport{roce.RC, roce.UC}[i/6%2],
			DestQP:    random.Uint32N(1 << 24),
			PSN:       roce.PSN(random.Uint32N(1 << 24)),
			RKey:      random.Uint32(),
			VA:        random.Uint64(),
		}
		epoch := random.Uint32()
		var record store.Record
		for j := range record {
			record[j] = byte(random.Uint32())
		}
		record.Seal(epoch)
		frame := path.AppendWrite(nil, w, record[:])
		packet := frame[path.PacketOffset() : len(frame)-4]
		fromBTH := frame[path.BTHOffset():]
		e := streamEntry(path, w, epoch)
		AddConstants(e)

		seal := uint32(e.Params["seal_base"].Uint())
		for _, list := range []string{"RINGTAP_SEAL_ORIGIN", "RINGTAP_SEAL_IP", "RINGTAP_SEAL_TRANSPORT"} {
			seal ^= p.hash(list, fromBTH)
		}
		if seal != binary.LittleEndian.Uint32(record[len(record)-4:]) {
			t.Fatalf("seal %08x for %x", seal, frame)
		}
		sum := uint32(e.Params["icrc_base"].Uint()) ^ p.hash("RINGTAP_ICRC_PLACE", fromBTH)
		if sum != icrc.Checksum(path.Form, packet) {
			t.Fatalf("ICRC %08x for %x", sum, frame)
		}
		if e.Params["va_high"].Uint() != w.VA>>32 {
			t.Fatalf("va_high %x for %x", e.Params["va_high"], frame)
		}
		checksum := uint16(e.Params["checksum"].Uint())
		if path.Form == roce.V2IPv4 && checksum != binary.BigEndian.Uint16(packet[offIPv4Checksum:]) {
			t.Fatalf("IPv4 checksum %04x for %x", checksum, frame)
		}
	}
}
