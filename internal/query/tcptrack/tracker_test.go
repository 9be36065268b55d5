package tcptrack

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

func TestOptionsAreReadAsFarAsTheyWereRecorded(t *testing.T) {
	linux := []byte{2, 4, 5, 180, 4, 2, 8, 10, 0, 0, 1, 0, 0, 0, 0, 9, 1, 3, 3, 200}
	header := testkit.TCP(1, 2, 0, 0, SYN, linux, 0)
	whole, cut := NewSegment(header, 0, 0), NewSegment(header[:38], 0, 0)
	if whole.mss != 1460 || whole.stamp != 256 || whole.echo != 9 || whole.scale != maxScale || !whole.hasScale || whole.optionsCut {
		t.Errorf("%+v", whole)
	}
	var tracker Tracker
	tracker.Add(Client, &cut)
	if !cut.hasStamps || cut.hasScale || tracker.scaleKnown(Client) {
		t.Errorf("a SYN whose last option was cut off says something of the scale: %+v", cut)
	}
}

// A receiver sends nothing that is acknowledged, so only timestamps time the way to the sender.
func TestTimestampsTimeTheWayToABusySender(t *testing.T) {
	const leg = 30 * time.Millisecond
	for _, c := range []struct {
		name     string
		inFlight uint32
		flags    uint16
		want     time.Duration
	}{
		{"busy", 30, ACK, leg},
		{"trickling", 30, ACK | PSH, leg},
		{"idle", 2, ACK | PSH, -1},
	} {
		var tracker Tracker
		for i := range uint32(200) {
			now := int64(i) * int64(time.Millisecond)
			data := Segment{Time: now, Seq: 1000 * i, Payload: 1000, Flags: c.flags, Window: 9, hasStamps: true, echo: 500 + i - c.inFlight}
			tracker.Add(Server, &data)
			tracker.Add(Client, &Segment{Time: now, Ack: data.Seq + 1000, Flags: ACK, Window: 9, hasStamps: true, stamp: 500 + i})
		}
		got := tracker.Finish().Legs[Server]
		if got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}

// FuzzTracker gives a tracker any headers at any times. Each takes 34 bytes: a side and a step in time, the payload, and the header.
func FuzzTracker(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		var seed []byte
		for range 100 {
			options := []byte{1, 1, 8, 10, 0, 0, 0, byte(random.IntN(9)), 0, 0, 0, byte(random.IntN(9))}
			flags := []byte{SYN, SYN | ACK, FIN | ACK, RST, ACK | PSH, ACK, ACK, ACK}[random.IntN(8)]
			seed = append(seed, byte(random.Uint32()), byte(random.IntN(3)))
			seed = append(seed, testkit.TCP(1, 2, random.Uint32N(20)-10, random.Uint32N(20)-10, flags, options, 0)...)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var tracker Tracker
		var now, earliest, latest int64
		for chunk := range slices.Chunk(data[:len(data)/34*34], 34) {
			now += int64(int8(chunk[0])+100) * 1e5
			earliest = min(earliest, now)
			latest = max(latest, now)
			s := NewSegment(chunk[2:], int(chunk[1]), now)
			tracker.IsAnother(Side(chunk[0]&1), &s)
			tracker.Add(Side(chunk[0]&1), &s)
		}
		timing := tracker.Finish()
		var waited time.Duration
		for _, d := range timing.Waits {
			waited += d.Abs()
		}
		if waited > time.Duration(latest-earliest) || timing.MinRTT > timing.RTT || timing.RTT > timing.MaxRTT || timing.MinRTT < -1 {
			t.Fatalf("%+v in %v", timing, time.Duration(latest-earliest))
		}
	})
}

func TestNoLimitIsNamedThatUnexplainedTimeCouldOvertake(t *testing.T) {
	for want, times := range map[Limit]Times{
		Unknown:     {Unknown: 2, Network: 5, QuietSender: 4},
		QuietServer: {Unknown: 2, Network: 3, Receiver: 3, QuietServer: 6},
	} {
		if times.Longest() != want {
			t.Errorf("%v gives %v", times, times.Longest())
		}
	}
}
