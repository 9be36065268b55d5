package report

import (
	"fmt"
	"strings"

	"github.com/ringtap/ringtap/internal/query/scan"
)

// Statuses is the status of several collectors. Its streams and switches are those of all, each with its collector's address.
type Statuses struct {
	Streams    []collectorStream `json:"streams"`
	Switches   []collectorSwitch `json:"switches"`
	Collectors []collectorStatus `json:"collectors"`
	// Partial means that the collectors in Unanswered are left out.
	Partial    bool              `json:"partial"`
	Unanswered []scan.Unanswered `json:"unanswered"`
}

type collectorStream struct {
	Stream
	Collector string `json:"collector"`
}

type collectorSwitch struct {
	Switch
	Collector string `json:"collector"`
}

type collectorStatus struct {
	Collector string `json:"collector"`
	Status
	// These hide the status's own, which Statuses has.
	Streams  *struct{} `json:"streams,omitempty"`
	Switches *struct{} `json:"switches,omitempty"`
}

// NewStatuses returns the status of no collector.
func NewStatuses() *Statuses {
	return &Statuses{Streams: []collectorStream{}, Switches: []collectorSwitch{}, Unanswered: []scan.Unanswered{}}
}

// Add takes the status of the collector at an address.
func (all *Statuses) Add(address string, status Status) {
	for _, s := range status.Streams {
		all.Streams = append(all.Streams, collectorStream{Stream: s, Collector: address})
	}
	for _, s := range status.Switches {
		all.Switches = append(all.Switches, collectorSwitch{Switch: s, Collector: address})
	}
	all.Collectors = append(all.Collectors, collectorStatus{Collector: address, Status: status})
}

// AddUnanswered takes a collector that gave no status.
func (all *Statuses) AddUnanswered(address string, err error) {
	all.Partial = true
	all.Unanswered = append(all.Unanswered, scan.Unanswered{Collector: address, Error: err.Error()})
}

// String returns each collector's status under its address.
func (all *Statuses) String() string {
	var sections []string
	for _, c := range all.Collectors {
		sections = append(sections, fmt.Sprintf("Collector %s\n%v", c.Collector, c.Status))
	}
	for _, u := range all.Unanswered {
		sections = append(sections, printable([]string{"Collector " + u.Collector, "This status is partial: " + u.Error}, "\n")+"\n")
	}
	return strings.Join(sections, "\n")
}
