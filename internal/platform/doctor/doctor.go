// Package doctor is what the collector's and the controller's diagnoses share.
package doctor

import (
	"fmt"
	"slices"
	"strings"
)

// Status is how a check came out.
type Status string

// The outcomes. Only a Fault stands between a user and a working stream.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Fault   Status = "fault"
	Skipped Status = "skipped"
)

// Check is one line of a diagnosis. The Detail of a warning or a fault ends with what mends it.
type Check struct {
	Switch *string `json:"switch"`
	Name   string  `json:"name"`
	Status Status  `json:"status"`
	Detail string  `json:"detail"`
}

// Report is checks in the order that a packet travels.
type Report struct {
	Checks []Check `json:"checks"`
	// Switch, if set, is what the next checks are about.
	Switch *string `json:"-"`
}

// Add adds a check.
func (r *Report) Add(name string, status Status, format string, args ...any) {
	r.Checks = append(r.Checks, Check{r.Switch, name, status, strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; ")})
}

// Judge adds a fault if there is an error, and otherwise a check that passed. It reports which.
func (r *Report) Judge(name string, err error, format string, args ...any) (passed bool) {
	if err != nil {
		r.Add(name, Fault, "%v", err)
	} else {
		r.Add(name, OK, format, args...)
	}
	return err == nil
}

// Skip adds checks that cannot be made.
func (r *Report) Skip(why string, names ...string) {
	for _, name := range names {
		r.Add(name, Skipped, "%s", why)
	}
}

// Sound reports whether no check found a fault.
func (r *Report) Sound() bool {
	return !slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Status == Fault })
}

func (r *Report) String() string {
	var text strings.Builder
	for _, c := range r.Checks {
		status := string(c.Status)
		if c.Status == Fault {
			status = "FAULT"
		}
		if c.Switch != nil {
			c.Detail = *c.Switch + ": " + c.Detail
		}
		fmt.Fprintf(&text, "%-8s %-17s %s\n", status, c.Name, c.Detail)
	}
	return text.String()
}
