package tests

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/internal/query/tcptrack"
)

type connection struct {
	Client, Server, Outcome, Limit string
	ClientPort                     int `json:"client_port"`
	ServerPort                     int `json:"server_port"`
	Start                          time.Time
	Duration                       time.Duration `json:"duration_ns"`
	Bytes, Retransmissions         uint64
	ClientData                     uint64        `json:"client_data"`
	ServerData                     uint64        `json:"server_data"`
	RTT                            time.Duration `json:"rtt_ns"`
	MinRTT                         time.Duration `json:"min_rtt_ns"`
	MaxRTT                         time.Duration `json:"max_rtt_ns"`
	ServerRTT                      time.Duration `json:"server_rtt_ns"`
	ServerWait                     time.Duration `json:"server_wait_ns"`
}

func (h host) connections(dir string, args ...string) []connection {
	h.Helper()
	args = append([]string{"connections", "--store", dir, "--format", "jsonl"}, args...)
	return decode[connection](h.T, h.run("collector", args...).stdout)
}

// answersMatchTshark compares the time of each ACK after its segment with tshark's, for a history and a capture of the same packets.
func (h host) answersMatchTshark(history, capture string, atLeast int) {
	h.Helper()
	type ack struct {
		time     int64
		from, to string
	}
	source, err := scan.Open(history)
	check(h.T, err)
	ours := map[ack][]time.Duration{}
	_, err = query.Connections{}.Run(h.Context(), source, func(c *query.Connection) error {
		timeline, err := query.Timeline{Connection: c.ConnectionID, MaxSegments: math.MaxInt}.Run(h.Context(), source)
		ports := [2]string{fmt.Sprint(c.Client.Port()), fmt.Sprint(c.Server.Port())}
		var acked [2]int64
		for _, s := range timeline.Segments {
			// An answer that acknowledges nothing new was timed by a timestamp, which tshark does not do.
			if s.Answer >= 0 && s.Ack > acked[s.From] && s.Flags&tcptrack.SYN == 0 {
				key := ack{s.Time, ports[s.From], ports[s.From.Other()]}
				ours[key] = append(ours[key], s.Answer)
			}
			acked[s.From] = max(acked[s.From], s.Ack)
		}
		return err
	})
	check(h.T, err)

	nanoseconds := func(seconds string) int64 {
		n, err := strconv.ParseInt(strings.Replace(seconds, ".", "", 1), 10, 64)
		check(h.T, err)
		return n
	}
	var equal, different, onlyTheirs int
	const timed = "tcp.analysis.ack_rtt and tcp.flags.syn == 0 and tcp.flags.reset == 0 and not icmp and not icmpv6"
	for _, p := range testkit.Tshark(h.T, capture, timed, "frame.time_epoch", "tcp.srcport", "tcp.dstport", "tcp.analysis.ack_rtt") {
		key := ack{nanoseconds(p["frame.time_epoch"]), p["tcp.srcport"], p["tcp.dstport"]}
		switch {
		case len(ours[key]) == 0:
			onlyTheirs++
		case slices.Contains(ours[key], time.Duration(nanoseconds(p["tcp.analysis.ack_rtt"]))):
			equal++
		default:
			different++
			h.Logf("%+v: we have %v, and tshark %s", key, ours[key], p["tcp.analysis.ack_rtt"])
		}
	}
	h.Logf("%s: %d round trips equal tshark's, %d differ, and only tshark has %d", filepath.Base(capture), equal, different, onlyTheirs)
	if equal < atLeast || different > 0 || onlyTheirs > equal {
		h.Fail()
	}
}

func TestRoundTripsMatchTshark(t *testing.T) {
	public := filepath.Dir(testkit.PublicCaptures(t)[0])
	for name, atLeast := range map[string]int{
		"reassembly.pcap": 18, "wikipedia.pcap": 38, "../corpus/pcapplusplus-example.pcap": 1697, "../corpus/mercury-surfshark.pcap": 2032,
	} {
		h, capture := host{T: t}, filepath.Join(public, name)
		h.answersMatchTshark(h.stored(capture), capture, atLeast)
	}
}

func TestOneConnectionIsShownOverTime(t *testing.T) {
	h := host{T: t}
	frames := slices.Concat(troubledConnection(40000), [][]byte{segment(40001, 1, syn, 0)})
	dir := h.stored(writeFrames(t, frames, every(time.Millisecond)))
	all := h.run("collector", "connections", "--store", dir, "--format", "csv")
	const columns = "client,client_port,server,server_port,outcome,start,duration_ns,bytes,rtt_ns,retransmissions,limit,"
	const first = "\n203.0.113.1,40000,198.51.100.2,443,closed,2026-01-01T00:00:00.000000000Z,13000000,1267,1000000,4,,0,demo,"
	counted := strings.Contains(all.stderr, "3 connections (1 open, 1 closed, 1 unanswered)")
	if !strings.HasPrefix(all.stdout, columns) || !strings.Contains(all.stdout, first) || !counted {
		t.Errorf("%+v", all)
	}
	picked := h.connections(dir, "--outcome", "unanswered,refused")
	if len(picked) != 1 || picked[0].ClientPort != 40001 {
		t.Errorf("%+v", picked)
	}

	intervals := fmt.Sprint(h.rows(dir, "connections --by retransmissions --top 1 --step 10ms", "segments", "retransmissions"))
	segments := h.rows(dir, "connections --segments rst", "relative_seq", "retransmission")
	const want = "[map[retransmissions:3 segments:10] map[retransmissions:1 segments:4]]"
	if intervals != want || len(segments) != 14 || segments[7]["relative_seq"] != 201.0 {
		t.Errorf("%v\n%v", intervals, segments)
	}
	h.refuses([]string{"collector", "connections", "--store", dir, "--step", "1ms"}, "one connection", "--top 1", "port 40000")
	h.refuses([]string{"collector", "connections", "--store", dir, "--outcome", "lost"}, "unanswered")
}
