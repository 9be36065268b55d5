package config

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/ringtap/ringtap/roce"
)

// Lane is a route from a switch to one queue pair and ring of a collector.
type Lane struct {
	Collector Collector
	Port      uint16
	// NextHop is a router's MAC, or zero to send to the collector's own.
	NextHop roce.MAC
}

// StandbyLane is the number of the standby's lane. The others count from 0.
const StandbyLane = MaxSpread

// ByNumber returns all lanes, the standby too, by number.
func (t *Telemetry) ByNumber() map[uint64]Lane {
	return maps.Collect(t.InOrder())
}

// InOrder yields all lanes with their numbers, the standby last.
func (t *Telemetry) InOrder() iter.Seq2[uint64, Lane] {
	return func(yield func(uint64, Lane) bool) {
		for i, lane := range t.Lanes {
			if !yield(uint64(i), lane) {
				return
			}
		}
		if t.Standby != nil {
			yield(StandbyLane, *t.Standby)
		}
	}
}

// LanesEach returns how many lanes each collector has, the standby aside.
func (t *Telemetry) LanesEach() int { return max(t.lanesEach, 1) }

// firstLanes returns the first lane of each collector, the standby aside.
func (t *Telemetry) firstLanes() []Lane { return t.Lanes[:len(t.Lanes)/t.LanesEach()] }

// Collectors returns each collector once, the standby last.
func (t *Telemetry) Collectors() (collectors []Collector) {
	for _, lane := range t.firstLanes() {
		collectors = append(collectors, lane.Collector)
	}
	if t.Standby != nil {
		collectors = append(collectors, t.Standby.Collector)
	}
	return collectors
}

// SetLanesEach gives each collector n lanes. The collectors take the lanes' numbers in
// turn, so that whatever n is, a number has the same collector and its stream can stay.
func (t *Telemetry) SetLanesEach(n int) error {
	first := t.firstLanes()
	if len(first)*n > MaxSpread {
		return fmt.Errorf("%d collectors with %d lanes each are more than the %d lanes of a switch: use at most %d each",
			len(first), n, MaxSpread, MaxSpread/len(first))
	}
	t.Lanes = slices.Repeat(first, n)
	t.lanesEach = n
	return nil
}

// Share returns which of len(Lanes) equal ranges of the flow hash a lane has. One collector's
// ranges lie together, so that it has the same flows however many lanes it has.
func (t *Telemetry) Share(lane uint64) uint64 {
	collectors := uint64(len(t.firstLanes()))
	return lane%collectors*uint64(t.LanesEach()) + lane/collectors
}
