package bench

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ringtap/ringtap/internal/output/report"
)

// Result is one contender's figures. All are nil if it was skipped.
type Result struct {
	Name string   `json:"name"`
	Mpps *float64 `json:"mpps"`
	CPU  *float64 `json:"cpu_ns_per_record"`
	// WithSoftIRQ adds the soft interrupts' time on all CPUs. Loss is a share of what was sent.
	WithSoftIRQ *float64 `json:"cpu_ns_per_record_with_softirq"`
	Loss        *float64 `json:"loss"`
	// Drain is the process's CPU time for a record while it drains a buffer that has filled.
	Drain   *float64 `json:"drain_ns_per_record"`
	Note    *string  `json:"note"`
	Skipped *string  `json:"skipped"`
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
	for i, r := range c.Results {
		if r.Name == name && r.Mpps != nil {
			return &c.Results[i]
		}
	}
	return nil
}

// faster adds the ratio of one's rate to the other's, if both were measured.
func (c *Comparison) faster(one, other string, target float64) {
	a, b := c.find(one), c.find(other)
	if a != nil && b != nil && *b.Mpps > 0 {
		c.Ratios = append(c.Ratios, Ratio{Name: "rate of " + one + " / " + other, Value: *a.Mpps / *b.Mpps, Target: target})
	}
}

// cheaper adds the ratio of the other's CPU time to one's, if both were measured.
func (c *Comparison) cheaper(one, other string, target float64) {
	a, b := c.find(one), c.find(other)
	if a != nil && b != nil && a.CPU != nil && b.CPU != nil {
		c.Ratios = append(c.Ratios, Ratio{Name: "CPU of " + other + " / " + one, Value: *b.CPU / *a.CPU, Target: target})
	}
}

func (c *Comparison) String() string {
	return c.Machine + "\n\n" + c.resultTable() + "\n" + c.ratioTable()
}

func (c *Comparison) resultTable() string {
	onWire := slices.ContainsFunc(c.Results, func(r Result) bool { return r.Loss != nil })
	heading := []string{"NAME", "MPPS", "CPU NS/RECORD"}
	if onWire {
		heading = append(heading, "WITH SOFTIRQ", "TO DRAIN", "LOSS")
	}
	rows := [][]string{append(heading, "")}
	for _, r := range c.Results {
		row := []string{r.Name, figure("%.4g", r.Mpps, 1), cpuFigure(r.CPU)}
		if onWire {
			row = append(row, figure("%.0f", r.WithSoftIRQ, 1), figure("%.1f", r.Drain, 1), figure("%.3g%%", r.Loss, 100))
		}
		rows = append(rows, append(row, r.remark()))
	}
	return report.Table(rows)
}

func (c *Comparison) ratioTable() string {
	rows := [][]string{{"RATIO", "MEASURED", "TARGET", ""}}
	for _, r := range c.Ratios {
		verdict := "missed"
		if r.Value >= r.Target {
			verdict = "met"
		}
		rows = append(rows, []string{r.Name, fmt.Sprintf("%.2f", r.Value), fmt.Sprint(r.Target), verdict})
	}
	return report.Table(rows)
}

func (r *Result) remark() string {
	switch {
	case r.Skipped != nil:
		return "skipped: " + *r.Skipped
	case r.Note != nil:
		return *r.Note
	}
	return ""
}

// cpuFigure keeps the digits of a question that reads few of its records.
func cpuFigure(ns *float64) string {
	if ns != nil && *ns < 1 {
		return figure("%.2g", ns, 1)
	}
	return figure("%.1f", ns, 1)
}

func figure(format string, v *float64, scale float64) string {
	if v == nil {
		return "-"
	}
	return fmt.Sprintf(format, *v*scale)
}

// medianResult returns the result with the median rate.
func medianResult(results []Result) Result {
	slices.SortFunc(results, func(a, b Result) int { return cmp.Compare(*a.Mpps, *b.Mpps) })
	return results[len(results)/2]
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}
