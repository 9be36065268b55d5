package lab

import (
	"context"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/demo"
	"github.com/ringtap/ringtap/internal/engine"
	"github.com/ringtap/ringtap/internal/engine/afpacket"
	"github.com/ringtap/ringtap/internal/softswitch"
)

// BMv2Link puts BMv2 in the place of a rig's soft switch, in an isolated process.
type BMv2Link struct {
	veths  []*Veth // to its ports 1, 2 and 3
	sender *afpacket.Socket
	bmv2   *Process
}

const isolatedBMv2 = "127.0.0.1:9559"

// Connect implements demo.Link.
func (l *BMv2Link) Connect(t *config.Telemetry, _ func([]byte)) (eng engine.Engine, err error) {
	defer func() {
		if err != nil {
			l.Close()
		}
	}()
	t.Addr = demo.DocumentationAddr(t)
	t.Lanes[0].Port = 3
	for _, name := range []string{"in", "out", "tap"} {
		v, err := NewVeth(name)
		if err != nil {
			return nil, err
		}
		l.veths = append(l.veths, v)
	}
	in, out := l.veths[0], l.veths[1]
	tap := l.veths[2]
	l.sender, err = in.Sender()
	if err != nil {
		return nil, err
	}
	l.bmv2, err = StartBMv2(nil, isolatedBMv2, in.Far.Name, out.Near.Name, tap.Near.Name)
	if err != nil {
		return nil, err
	}
	return tap.Engine("packet")
}

// Switch implements demo.LinkWithSwitch.
func (*BMv2Link) Switch() (target, address string) { return "bmv2", isolatedBMv2 }

// Send implements demo.Link. The rig's soft switch is never programmed, so it sends nothing.
func (*BMv2Link) Send([][]byte) {}

// Play sends generated packets into port 1, and gives BMv2 time to empty its queues.
func (l *BMv2Link) Play(ctx context.Context, rate float64, count uint64) softswitch.Played {
	generator := softswitch.NewGenerator(1)
	packets := make([]softswitch.Packet, softswitch.BatchSize)
	frames := make([][]byte, softswitch.BatchSize)
	played, _ := softswitch.Pace(ctx, rate, count, len(packets), func(n int) (int, error) {
		_, _ = generator.Next(packets[:n]) // never fails
		for i := range n {
			frames[i] = packets[i].Data
		}
		l.sender.Send(frames[:n])
		return n, nil
	})
	time.Sleep(300 * time.Millisecond)
	return played
}

// Close implements demo.Link. What it cannot release goes with the namespace.
func (l *BMv2Link) Close() {
	if l.bmv2 != nil {
		l.bmv2.Kill()
	}
	if l.sender != nil {
		_ = l.sender.Close()
	}
	for _, v := range l.veths {
		_ = v.Close()
	}
}
