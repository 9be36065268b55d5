package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/controller/config"
)

// giveUpAfter is how long a running controller tries to close a stream at a collector that the switch no longer uses.
const giveUpAfter = 10 * time.Minute

// FormerCollectors returns, by address, the collectors that serve no lane and still have streams of the switch.
// The config of one that is in o.Collectors already may have only its address.
func FormerCollectors(o *Observed, w Wanted, now time.Time) map[string]config.Collector {
	former := map[string]config.Collector{}
	heldByALane := func(epoch uint32) bool {
		for _, lane := range w.Switch.Telemetry.InOrder() {
			if o.Collectors[lane.Collector.Address].holds(epoch) {
				return true
			}
		}
		return false
	}
	for address, collector := range o.Collectors {
		for epoch := range collector.Streams {
			if !heldByALane(epoch) && now.Sub(collector.Answered) < giveUpAfter {
				former[address] = config.Collector{Address: address}
			}
		}
	}
	for epoch, note := range o.Notes.Streams {
		collector, found := findCollector(o, w.Switch, note.Collector)
		if found && !heldByALane(epoch) {
			former[collector.Address] = collector
		}
	}
	maps.DeleteFunc(former, func(address string, _ config.Collector) bool { return w.Uses(address) })
	return former
}

// findCollector returns the config of a note's collector. One that the file no longer lists gets the first lane's security.
func findCollector(o *Observed, s *config.Switch, id CollectorID) (collector config.Collector, found bool) {
	known := o.addressOf(id)
	if known != "" {
		return config.Collector{Address: known}, true
	}
	for _, listed := range s.Site.Collectors {
		if IDOf(listed.Address) == id {
			return listed, true
		}
	}
	address, found := id.Address()
	return config.Collector{Name: address, Address: address, Security: s.Telemetry.Lanes[0].Collector.Security}, found
}

// addressOf returns the address of the collector in o.Collectors that has an ID, or is empty.
func (o *Observed) addressOf(id CollectorID) string {
	for _, address := range slices.Sorted(maps.Keys(o.Collectors)) {
		if IDOf(address) == id {
			return address
		}
	}
	return ""
}
