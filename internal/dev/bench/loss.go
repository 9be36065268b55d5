package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/collector"
	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/store"
)

// Links are the ways from the switch to the ring, with what each is.
var Links = map[string]string{
	"dma":      "a thread places records as a NIC would",
	"memory":   "frames through a queue to the software responder",
	"udp":      "frames through loopback UDP to the software responder",
	"veth":     "frames through a veth pair to the software responder",
	"bmv2":     "BMv2, through a veth pair to the software responder",
	"external": "the switch and collector of a controller config",
}

const (
	// leastLaps is how often the slowest run must go round its ring.
	leastLaps      = 3
	maxDefaultRing = 1 << 30
	maxRuns        = 10_000

	// searchSteps is how many rates a search tries for each buffer.
	searchSteps = 8

	// rateTolerance is how far a run's rate may be from its target.
	rateTolerance = 0.02
)

// Loss is a sweep over rates and buffers.
type Loss struct {
	Link     string
	Rates    []float64
	Buffers  []string
	Runs     int
	Duration time.Duration
	// Ring is 0 for the largest, up to 1 GiB for all lanes together, that each run laps a few times.
	Ring int64
	// Lanes is how many lanes each collector has. With 0 that is one, or what the external link's config says.
	Lanes int
	// Dir is where disk buffers and histories go.
	Dir string
	// Store makes the collector keep a history, and the built-in senders send everyday traffic.
	Store bool
	// Engine is the one behind the veth link.
	Engine string
	// FindMax searches below the highest of Rates, in place of the sweep.
	FindMax bool

	// Config and SetRate are the external link's controller config and shell command.
	Config, SetRate string
	Insecure        bool

	// Progress is called before each run.
	Progress func(done, total int, what string)

	// around, if set, has the collector of each run on a rig, and calls play to have the records sent.
	around func(c *collector.Collector, historyDir string, play func()) error
}

// Run is one rate, once.
type Run struct {
	Link          string  `json:"link"`
	Engine        string  `json:"engine"`
	Buffer        string  `json:"buffer"`
	RingBytes     int64   `json:"ring_bytes"`
	TargetPPS     float64 `json:"target_pps"`
	OfferedPPS    float64 `json:"offered_pps"`
	RateMet       bool    `json:"rate_met"`
	SwitchDropped uint64  `json:"switch_dropped"`
	Sent          uint64  `json:"sent"`
	Collected     uint64  `json:"collected"`
	Lost          uint64  `json:"lost"`
	Overrun       uint64  `json:"overrun"`
	// DiskMode is direct or staged. DiskBytes reached the ring's block device from the first record until the stream had closed.
	DiskMode  *string `json:"disk_mode"`
	DiskBytes *int64  `json:"disk_bytes"`
	// Unstored records were collected, and are not in the history. StoredBytes is the size of all its files.
	Unstored    *uint64 `json:"unstored"`
	StoredBytes *int64  `json:"stored_bytes"`
	// Lanes is how many streams shared the records. RingBytes is the size of each one's ring.
	Lanes int `json:"lanes"`
	// Gaps is how often a reader reported records missing. It is nil on the external link.
	Gaps *uint64 `json:"gaps"`
}

// loss returns the share of the switch's clones that were not collected, or not stored.
func (r *Run) loss() float64 {
	return float64(r.SwitchDropped+r.Lost+r.Overrun+r.unstored()) / float64(max(r.SwitchDropped+r.Sent, 1))
}

// collectedPPS returns the rate at which records were collected.
func (r *Run) collectedPPS() float64 {
	return r.OfferedPPS * float64(r.Collected) / float64(max(r.SwitchDropped+r.Sent, 1))
}

// Sweep is the result of a Loss.
type Sweep struct {
	Machine     string  `json:"machine"`
	Link        string  `json:"link"`
	Seconds     float64 `json:"seconds_per_run"`
	Interrupted bool    `json:"interrupted"`
	Runs        []Run   `json:"runs"`
	// MaxLossless is the outcome of a search, by buffer. It is 0 if no rate passed.
	MaxLossless map[string]float64 `json:"max_lossless_pps"`
	// DiskSpeed is the disk's own sequential write speed, in bytes a second.
	DiskSpeed *float64 `json:"disk_bytes_per_second"`
}

// Check chooses the ring's size if none is given, and refuses what makes no sense or cannot fit.
func (l *Loss) Check() error {
	external := l.Link == "external"
	switch {
	case l.Duration < 10*time.Millisecond || l.Duration > time.Hour:
		return fmt.Errorf("--duration %v is out of range: use 10ms to 1h", l.Duration)
	case len(l.Rates)*len(l.Buffers)*l.Runs > maxRuns:
		return fmt.Errorf("that is more than %d runs: lower --runs, or give fewer --rates", maxRuns)
	case external != (l.Config != ""), external != (l.SetRate != ""):
		return errors.New("--link external, --config and --set-rate go together: give all three, or none")
	}
	if external {
		_, err := l.externalSwitch()
		return err
	}
	if l.Link == "bmv2" {
		if err := l.checkBMv2(); err != nil {
			return err
		}
	}
	if l.Store {
		records := min(slices.Max(l.Rates)*l.Duration.Seconds(), 1<<48)
		if err := checkRoom(l.Dir, int64(records)*mostStoredSize); err != nil {
			return err
		}
	}
	return l.chooseRing()
}

func (l *Loss) chooseRing() error {
	lowest := slices.Min(l.Rates)
	if l.FindMax {
		lowest = slices.Max(l.Rates) / 4
	}
	lanes := int64(max(l.Lanes, 1))
	most := int64(lowest*l.Duration.Seconds()*store.RecordSize/leastLaps) / lanes
	if most < max(l.Ring, store.MinRingSize) {
		return fmt.Errorf("%v at %s does not lap a ring of %s %d times: raise --duration or --rates, or lower --ring",
			l.Duration, units.Rate(lowest), units.Size(max(l.Ring, store.MinRingSize)), leastLaps)
	}
	if l.Ring == 0 {
		l.Ring, _ = store.RingSize(min(most, maxDefaultRing/lanes))
	}
	if slices.Contains(l.Buffers, "disk") {
		if err := checkRoom(l.Dir, 2*lanes*l.Ring); err != nil {
			return err
		}
	}
	free, known := host.AvailableMemory()
	if known && lanes > 1 && lanes*l.Ring > free {
		return fmt.Errorf("%d rings of %s are more than the %s of memory that is free: lower --ring or --lanes",
			lanes, units.Size(l.Ring), units.Size(free))
	}
	return (&collector.Config{RingSize: l.Ring}).Check()
}

// Run runs the sweep. If ctx ends or a run fails, it returns the runs that were complete.
func (l *Loss) Run(ctx context.Context) (s *Sweep, err error) {
	s = &Sweep{Machine: Machine(), Link: l.Link, Seconds: l.Duration.Seconds(), Runs: []Run{}}
	if l.Link == "external" {
		l.Buffers = []string{"any"} // the collector's own choice
	}
	if l.FindMax {
		err = l.search(ctx, s)
	} else {
		err = l.sweep(ctx, s)
	}
	if ctx.Err() != nil {
		s.Interrupted = true
		return s, nil
	}
	if err == nil && slices.Contains(l.Buffers, "disk") {
		var speed float64
		speed, err = diskSpeed(l.Dir, 2*l.Ring)
		s.DiskSpeed = &speed
	}
	return s, err
}

// sweep takes each rate in turn in every round, so that a slow minute spoils no one rate.
func (l *Loss) sweep(ctx context.Context, s *Sweep) error {
	total := l.Runs * len(l.Rates) * len(l.Buffers)
	for range l.Runs {
		for _, rate := range l.Rates {
			for _, buffer := range l.Buffers {
				_, err := l.runOnce(ctx, s, buffer, rate, total)
				if err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// search halves the interval, as in RFC 2544.
func (l *Loss) search(ctx context.Context, s *Sweep) error {
	s.MaxLossless = map[string]float64{}
	for _, buffer := range l.Buffers {
		low, high := 0.0, slices.Max(l.Rates)
		rate := high
		for step := 0; step < searchSteps && low < high; step++ {
			passed, err := l.passes(ctx, s, buffer, rate)
			if err != nil {
				return err
			}
			if passed {
				low = rate
			} else {
				high = rate
			}
			s.MaxLossless[buffer] = low
			rate = (low + high) / 2
		}
	}
	return nil
}

// passes reports whether every run at a rate meets it and collects all records.
func (l *Loss) passes(ctx context.Context, s *Sweep, buffer string, rate float64) (bool, error) {
	total := len(l.Buffers) * searchSteps * l.Runs
	for range l.Runs {
		r, err := l.runOnce(ctx, s, buffer, rate, total)
		if err != nil {
			return false, err
		}
		if !r.RateMet {
			return false, nil
		}
		if r.loss() > 0 {
			return false, nil
		}
	}
	return true, nil
}

// runOnce adds one run to the sweep, of the total that Progress is given.
func (l *Loss) runOnce(ctx context.Context, s *Sweep, buffer string, rate float64, total int) (*Run, error) {
	l.Progress(len(s.Runs), total, fmt.Sprintf("%s link, %s buffer, %s", l.Link, buffer, units.Rate(rate)))
	r := &Run{Link: l.Link, TargetPPS: rate}
	if l.Store {
		r.Unstored = new(uint64)
	}
	if err := errors.Join(l.measure(ctx, r, buffer), ctx.Err()); err != nil {
		return nil, err
	}
	r.RateMet = math.Abs(r.OfferedPPS-rate) <= rate*rateTolerance
	s.Runs = append(s.Runs, *r)
	return r, nil
}
