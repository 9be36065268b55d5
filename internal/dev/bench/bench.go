// Package bench measures ringtap beside its peers. Every comparison is made
// within one run, because machines differ, and so do two minutes on one machine.
package bench

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/internal/output/report"
	"github.com/ringtap/ringtap/internal/platform/host"
)

// Machine describes where a benchmark runs.
func Machine() string {
	var system unix.Utsname
	_ = unix.Uname(&system) // never fails
	release, _, _ := strings.Cut(unix.ByteSliceToString(system.Release[:]), "-")
	return fmt.Sprintf("%s, %d cores, %s %s, %s, CRC kernel %s", host.Model(), runtime.NumCPU(), runtime.GOOS, release, runtime.Version(), icrc.Kernel())
}

// Result is one contender's figures. All are nil if it was skipped.
type Result struct {
	Name string   `json:"name"`
	Mpps *float64 `json:"mpps"`
	CPU  *float64 `json:"cpu_ns_per_record"`
	// WithSoftIRQ adds the soft interrupts' time on all CPUs. Loss is a share of what was sent.
	WithSoftIRQ *float64 `json:"cpu_ns_per_record_with_softirq"`
	Loss        *float64 `json:"loss"`
	Note        *string  `json:"note"`
	Skipped     *string  `json:"skipped"`
}

func skipped(name string, why error) Result { return Result{Name: name, Skipped: new(why.Error())} }

// Ratio sets two results side by side.
type Ratio struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	// Target is the least that ringtap aims for.
	Target float64 `json:"target"`
}

// Comparison is what most benchmarks come to.
type Comparison struct {
	Machine string   `json:"machine"`
	Results []Result `json:"results"`
	Ratios  []Ratio  `json:"ratios"`
}

func newComparison(results ...Result) *Comparison {
	return &Comparison{Machine: Machine(), Results: results, Ratios: []Ratio{}}
}

// find returns a result that was measured, or nil.
func (c *Comparison) find(name string) *Result {
	if i := slices.IndexFunc(c.Results, func(r Result) bool { return r.Name == name && r.Mpps != nil }); i >= 0 {
		return &c.Results[i]
	}
	return nil
}

// faster adds how many times as fast one is as another.
func (c *Comparison) faster(one, other string, target float64) {
	if a, b := c.find(one), c.find(other); a != nil && b != nil && *b.Mpps > 0 {
		c.Ratios = append(c.Ratios, Ratio{"rate of " + one + " / " + other, *a.Mpps / *b.Mpps, target})
	}
}

// cheaper adds how many times one's CPU time goes into another's.
func (c *Comparison) cheaper(one, other string, target float64) {
	if a, b := c.find(one), c.find(other); a != nil && b != nil && a.CPU != nil && b.CPU != nil {
		c.Ratios = append(c.Ratios, Ratio{"CPU of " + other + " / " + one, *b.CPU / *a.CPU, target})
	}
}

func figure(format string, v *float64, scale float64) string {
	if v == nil {
		return "-"
	}
	return fmt.Sprintf(format, *v*scale)
}

func (c *Comparison) String() string {
	onWire := slices.ContainsFunc(c.Results, func(r Result) bool { return r.Loss != nil })
	row := func(cells ...string) []string {
		if !onWire {
			return slices.Delete(cells, 3, 5)
		}
		return cells
	}
	rows := [][]string{row("NAME", "MPPS", "CPU NS/RECORD", "WITH SOFTIRQ", "LOSS", "")}
	for _, r := range c.Results {
		note := ""
		if r.Skipped != nil {
			note = "skipped: " + *r.Skipped
		} else if r.Note != nil {
			note = *r.Note
		}
		rows = append(rows, row(r.Name, figure("%.4g", r.Mpps, 1), figure("%.1f", r.CPU, 1), figure("%.0f", r.WithSoftIRQ, 1), figure("%.3g%%", r.Loss, 100), note))
	}
	ratios := [][]string{{"RATIO", "MEASURED", "TARGET", ""}}
	for _, r := range c.Ratios {
		ratios = append(ratios, []string{r.Name, fmt.Sprintf("%.2f", r.Value), fmt.Sprint(r.Target), map[bool]string{true: "met", false: "missed"}[r.Value >= r.Target]})
	}
	return c.Machine + "\n\n" + report.Table(rows) + "\n" + report.Table(ratios)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}
