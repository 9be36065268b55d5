package filter

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"math"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"
)

var randomFilters = flag.Int("filters", 300, "how many random filters to try")

// captureOf writes frames to a file. Each one's second is its number.
func captureOf(t *testing.T, frames [][]byte) string {
	var file bytes.Buffer
	w := pcapgo.NewWriter(&file)
	testkit.Check(t, w.WriteFileHeader(65535, layers.LinkTypeEthernet))
	for i, frame := range frames {
		info := gopacket.CaptureInfo{Timestamp: time.Unix(int64(i), 0), CaptureLength: len(frame), Length: len(frame)}
		testkit.Check(t, w.WritePacket(info, frame))
	}
	return testkit.WriteFile(t, "frames.pcap", file.Bytes())
}

// tcpdump returns the numbers of the frames that pass a filter, or its complaint. Its optimizer is off: that has faults of its own.
func tcpdump(t *testing.T, capture, text string) (passed map[int]bool, complaint string) {
	var stderr bytes.Buffer
	cmd := exec.Command("tcpdump", "-Z", "root", "-O", "-r", capture, "-w", "-", "--", text)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, stderr.String()
	}
	r, err := pcapgo.NewReader(bytes.NewReader(output))
	testkit.Check(t, err)
	passed = map[int]bool{}
	for {
		_, info, err := r.ReadPacketData()
		if errors.Is(err, io.EOF) {
			return passed, ""
		}
		testkit.Check(t, err)
		passed[int(info.Timestamp.Unix())] = true
	}
}

// judge returns what Select makes of one record.
func judge(f Filter, r *store.Record) (passes, undecided bool) {
	var runs []store.Batch
	counts := Select(&runs, &store.Batch{Records: r[:]}, math.MinInt64, math.MaxInt64, f)
	return len(runs) > 0, counts.Undecided > 0
}

// Each record either fares as its packet does with tcpdump, or is counted as undecided.
func TestRandomFiltersMatchTcpdump(t *testing.T) {
	testkit.Need(t, testkit.Program("tcpdump"))
	d := newDice(1)
	var frames [][]byte
	for range 300 {
		frames = append(frames, d.frame())
	}
	capture := captureOf(t, frames)
	texts := []string{
		namedNumberTests(), "portrange 9-1", "port 80 or (host 203.0.113.1) or 443", "len + 7 % 2 + 1 > 61", "tcp port ftp-data or http",
		"tcp port 80 and ip and (((ip[2:2] - ((ip[0]&0xf)<<2)) - ((tcp[12]&0xf0)>>2)) != 0)", "ip6[40] = 128", "ip[2:2]/4>20",
		"not 100 / ip[1] = 0", "ip and not tcp[20] = 2", "port 80 or 1 = 2", "length >= 100", "ip protochain 17",
	}
	chosen := len(texts)
	for range *randomFilters {
		texts = append(texts, d.filter(d.IntN(3)))
	}

	var selective, undecided, refused int
	for i, text := range texts {
		want, complaint := tcpdump(t, capture, text)
		f, err := Parse(text)
		// tcpdump refuses brackets within a list of values, and some sound divisions and shifts.
		// Without its optimizer it takes a divisor that only adds up to zero.
		badConstant := err != nil && (strings.Contains(err.Error(), "by zero") || strings.Contains(err.Error(), "at most 31"))
		if i >= chosen && (complaint != "" || badConstant) {
			refused++
			continue
		}
		if complaint != "" || err != nil {
			t.Errorf("%s: tcpdump says %q, and Parse %v", text, complaint, err)
			continue
		}
		if len(want) > 0 && len(want) < len(frames) {
			selective++
		}
		for number, frame := range frames {
			passes, isUndecided := judge(f, recordOf(frame))
			if isUndecided {
				undecided++
			} else if passes != want[number] {
				t.Errorf("%s gives %v for %x", text, passes, frame)
				break
			}
		}
	}
	t.Logf("of %d filters, %d choose some frames and %d are refused; %d answers are undecided", len(texts), selective, refused, undecided)
	if selective < len(texts)/2 || refused > len(texts)/8 || undecided > len(texts)*len(frames)/20 {
		t.Error("too little was compared")
	}
}
