package host

import (
	"fmt"
	"strconv"
	"strings"
)

// CPUs is a list of CPUs for threads to take in turn. An empty one leaves them to the scheduler.
type CPUs []int

// ParseCPUs reads a list such as 2,4-7 of the CPUs that this process may use.
func ParseCPUs(s string) (cpus CPUs, err error) {
	for item := range strings.SplitSeq(strings.ReplaceAll(s, " ", ""), ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 10)
		last, lastErr := strconv.ParseUint(to, 10, 10)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, fmt.Errorf("%q is not a list of CPUs: use one such as 2,4-7", s)
		}
		for cpu := int(first); cpu <= int(last); cpu++ {
			if !mayUse(cpu) {
				return nil, fmt.Errorf("this process cannot be pinned to CPU %d: use those that `taskset -cp $$` lists", cpu)
			}
			cpus = append(cpus, cpu)
		}
	}
	return cpus, nil
}
