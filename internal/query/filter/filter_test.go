package filter

import (
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"
)

// synAck goes from 203.0.113.1:443 to 198.51.100.2:40000 in VLAN 7. The tests' directory holds filters to tcpdump.
func synAck() *store.Record {
	r := new(store.Record)
	r.Set(&store.Fields{Proto: 6, FrameLen: 60, InPort: 1, OutPort: 2, Tagged: true, TCI: 0x2007, IPHeader: testkit.IPv4(1, 2, 6, 0, nil), TransportHeader: testkit.TCP(443, 40000, 1, 2, 0x12, nil, 0)})
	return r
}

func TestWordsThatTcpdumpLacks(t *testing.T) {
	for text, want := range map[string]bool{
		"syn": true, "tcp-fin": false, "tcp flags syn,ack": true, "flags syn,rst": false, "syn and not ack": false,
		"inport 1 and outport 2": true, "outport 1": false, "203.0.113.1": true, "198.51.100.0/24": true, "TCP AND Port 400-500": true,
		"vlan 7 and\n\tipv4": true, "vlan 8": false, "net 198.51.100.77/24": true,
	} {
		f, err := Parse(text)
		if testkit.Check(t, err); f(synAck()) != want {
			t.Errorf("%q gives %v", text, !want)
		}
	}
}

func TestABadFilterPointsAtTheWord(t *testing.T) {
	for text, want := range map[string][2]string{
		"tcp and prot 443": {"prot", `did you mean`}, "host 10.0.0.256": {"10.0.0.256", "IP address"}, "port 80 and hots 10.0.0.1": {"hots", `"host"`},
		"port 65536": {"65536", "0 to 65535"}, "host example.org": {"example.org", "not looked up"}, "host 10.1": {"10.1", "IP address"}, "tcp udp": {"udp", "put and or or"},
		"(tcp or udp": {"", ") is missing"}, "tcp)": {")", "closes nothing"}, "tcp and": {"", "ends early"}, "tcp[60] = 1": {"60", "56 bytes"},
		"flags sin": {"sin", "TCP flag"}, "vlan 4096": {"4096", "VLAN id"}, "é or tcp": {"é", "not a word"}, "tcp[13] & 2": {"", "comparison"},
		strings.Repeat("not ", 99) + "tcp": {"not", "deeper"},
	} {
		_, err := Parse(text)
		if testkit.Says(t, err, want[1]); err == nil {
			continue
		}
		lines := strings.Split(err.Error(), "\n")
		if pointed := []rune(lines[1] + " ")[strings.Index(lines[2], "^"):len(lines[2])]; strings.TrimSpace(string(pointed)) != want[0] {
			t.Error(err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{"tcp and (src host 10.0.0.1 or dst net 10.1 mask 255.255.0.0) and not port 80 or 443", "(tcp[tcpflags] & (tcp-syn|2)) != 0 || len >= 5", "src and dst portrange 1-2"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		plain, err := Parse(text)
		if err != nil || plain == nil {
			if err != nil && err.Error() == "" {
				t.Error("an error with no words")
			}
			return
		}
		if opposite, err := Parse("not (" + text + ")"); err == nil && opposite(synAck()) == plain(synAck()) {
			t.Errorf("%q equals its opposite", text)
		}
	})
}
