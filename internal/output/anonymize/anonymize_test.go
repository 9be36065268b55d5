package anonymize

import (
	"bytes"
	"encoding/hex"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/source"
	"github.com/ringtap/ringtap/store"
)

// The end-to-end tests compare the stand-ins with nfanon's, and have tshark check the checksums.

var testKey = Key([]byte("thirty-two bytes that are a key."))

func commonBits(a, b netip.Addr) (bits int) {
	for bits < a.BitLen() && netip.PrefixFrom(a, bits+1).Contains(b) {
		bits++
	}
	return bits
}

func TestStandInsShareAsLongAPrefixAsTheirAddresses(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	a, otherKey := New(testKey), New(Key{1})
	for _, size := range []int{4, 16} {
		for bit := range 8 * size {
			raw := make([]byte, size)
			_, _ = random.Read(raw)
			first, _ := netip.AddrFromSlice(raw)
			raw[bit/8] ^= 0x80 >> (bit % 8)
			_, _ = random.Read(raw[bit/8+1:])
			second, _ := netip.AddrFromSlice(raw)
			standIn := a.Address(first)
			if commonBits(standIn, a.Address(second)) != bit || standIn == first || standIn == otherKey.Address(first) {
				t.Errorf("%v and %v become %v and %v", first, second, standIn, a.Address(second))
			}
		}
	}
}

// This ties IPv6 to IPv4, for which there is nfanon to compare with.
func TestAnIPv6StandInStartsAsThatOfItsFirstFourBytes(t *testing.T) {
	a := New(testKey)
	six, four := a.Address(netip.MustParseAddr("2001:db8:1::1")), a.Address(netip.MustParseAddr("32.1.13.184"))
	if !bytes.HasPrefix(six.AsSlice(), four.AsSlice()) {
		t.Errorf("%v does not start with %v", six, four)
	}
}

func recordOf(frame []byte) *store.Batch {
	var h source.Headers
	h.Parse(frame, len(frame))
	b := &store.Batch{Records: make([]byte, store.RecordSize)}
	b.Record(0).Set(&store.Fields{
		Seq: 9, Proto: h.Proto, FrameLen: len(frame), InPort: 1, OutPort: 2, SwitchTime: 3, Latency: 4, QueueDepth: 5,
		Tagged: h.Tagged, TCI: h.TCI,
		IPHeader: h.IP, TransportOffset: h.TransportOffset, TransportHeader: h.Transport,
	})
	b.Record(0).Seal(7)
	return b
}

// Each packet is made twice, with other bytes wherever an address or a sum of one can be. Its twins must be the same.
func TestNothingIsLeftThatAnAddressCouldHaveShaped(t *testing.T) {
	four := func(proto byte, transport []byte, x byte) []byte {
		packet := testkit.IPv4(1, 2, proto, 0, transport)
		packet[10] = x
		return testkit.Ethernet(packet, 0x0800)
	}
	six := func(proto byte, transport []byte, x byte) []byte {
		packet := testkit.IPv6(1, 2, proto, transport)
		packet[3] = x
		return testkit.Ethernet(packet, 0x86dd)
	}
	tcp := func(x byte, options ...byte) []byte {
		segment := testkit.TCP(1, 2, 3, 4, 0x10, options, 5)
		segment[16] = x
		return segment
	}
	for name, frame := range map[string]func(x byte) []byte{
		"TCP":              func(x byte) []byte { return four(6, tcp(x), x) },
		"Multipath TCP":    func(x byte) []byte { return six(6, tcp(x, 30, 8, 0x31, 1, x, x, x, x), x) },
		"a proxy's option": func(x byte) []byte { return four(6, tcp(x, 1, 1, 4, 2, 254, 8, x, x, x, x, x, x), x) },
		"an option that is cut": func(x byte) []byte {
			return four(6, tcp(x, append([]byte{28, 40}, bytes.Repeat([]byte{x}, 38)...)...), x)
		},
		"after the last option": func(x byte) []byte { return four(6, tcp(x, 0, 0, 0, 0, x, x, x, x), x) },
		"a wrong length":        func(x byte) []byte { return four(6, tcp(x, 2, 8, 0, 0, x, x, x, x), x) },
		"a length of 0":         func(x byte) []byte { return four(6, tcp(x, 8, 0, 0, 0, x, x, x, x), x) },
		"UDP":                   func(x byte) []byte { return six(17, []byte{0, 1, 0, 2, 0, 8, x, x}, x) },
		"an ICMP error":         func(x byte) []byte { return four(1, []byte{3, 1, x, x, 0, 0, 0, 0, x}, x) },
		"unknown ICMP":          func(x byte) []byte { return four(1, []byte{77, 1, x, x, x, x, x, x}, x) },
		"unknown ICMPv6":        func(x byte) []byte { return six(58, []byte{200, 1, x, x, x, x, x, x}, x) },
	} {
		a := New(testKey)
		first, second := a.Batch(recordOf(frame(0xa1))), a.Batch(recordOf(frame(0xb2)))
		if !bytes.Equal(first.Records, second.Records) || first.Record(0).TransportHeader() == nil {
			t.Errorf("%s:\n%x\n%x", name, first.Records, second.Records)
		}
	}
}

func TestWhatHoldsNoAddressStays(t *testing.T) {
	options := []byte{2, 4, 5, 0xb4, 3, 3, 7, 1, 4, 2, 8, 10, 1, 2, 3, 4, 5, 6, 7, 8, 1, 1, 5, 10, 1, 2, 3, 4, 5, 6, 7, 8}
	original := recordOf(testkit.Ethernet(testkit.IPv4(1, 2, 6, 1, testkit.TCP(1, 2, 3, 4, 0x12, options, 5)), 0x8100, 0x0800))
	before := slices.Clone(original.Records)
	twin := New(testKey).Batch(original)
	if !bytes.Equal(original.Records, before) {
		t.Error("the original has changed")
	}
	for _, r := range []*store.Record{original.Record(0), twin.Record(0)} {
		clear(r.IPHeader()[10:])
		clear(r.TransportHeader()[16:18])
		r.Seal(0)
	}
	if !bytes.Equal(twin.Records, original.Records) {
		t.Errorf("\n%x\n%x", twin.Records, original.Records)
	}
}

func TestAddressesInARedirectAndInANameGetTheirStandIns(t *testing.T) {
	a := New(testKey)
	gateway, six := a.Address(netip.MustParseAddr("192.0.2.1")), a.Address(netip.MustParseAddr("2001:db8::1"))
	redirect := recordOf(testkit.Ethernet(testkit.IPv4(1, 2, 1, 0, []byte{5, 1, 0, 0, 192, 0, 2, 1}), 0x0800))
	redirect.Switch = "vxlan-192.0.2.1:4789"
	twin := a.Batch(redirect)
	if !bytes.Equal(twin.Record(0).TransportHeader()[4:], gateway.AsSlice()) || twin.Switch != "vxlan-"+gateway.String()+":4789" {
		t.Errorf("%s has %x", twin.Switch, twin.Records)
	}
	for name, want := range map[string]string{
		"leaf1.example.org": "leaf1.example.org", "at [2001:db8::1]:9": "at [" + six.String() + "]:9",
	} {
		if a.Name(name) != want {
			t.Errorf("%q becomes %q", name, a.Name(name))
		}
	}
}

func TestKeyFiles(t *testing.T) {
	raw, digits := string(testKey[:]), hex.EncodeToString(testKey[:])
	for _, content := range []string{raw, raw + "\n", digits, "0x" + strings.ToUpper(digits) + "\r\n"} {
		key, err := ParseKey([]byte(content))
		if key != testKey || err != nil {
			t.Errorf("%q gives %x, %v", content, key, err)
		}
	}
	for _, content := range []string{"", raw[1:], raw + "x", digits[2:], digits + "00", "g" + digits[1:], strings.Repeat(raw, 99)} {
		_, err := Open(testkit.WriteFile(t, "key", content))
		testkit.Says(t, err, "neither 32 bytes nor 64 hex digits", "/dev/urandom")
	}
	_, err := Open(t.TempDir() + "/absent")
	testkit.Says(t, err, "absent", "no such file")
}

func FuzzRecord(f *testing.F) {
	f.Add(recordOf(testkit.Ethernet(testkit.IPv4(1, 2, 6, 0, testkit.TCP(1, 2, 3, 4, 2, []byte{30, 4, 1, 1}, 0)), 0x0800)).Records)
	a := New(testKey)
	f.Fuzz(func(t *testing.T, content []byte) {
		_, _ = ParseKey(content)
		var r store.Record
		copy(r[:], content)
		twin := a.Batch(&store.Batch{Records: r[:]})
		if twin.Record(0).Src() != a.Address(r.Src()) || twin.Record(0).Dst() != a.Address(r.Dst()) {
			t.Errorf("%x becomes %x", r, twin.Records)
		}
	})
}
