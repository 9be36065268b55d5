package bench

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/ringtap/ringtap/internal/platform/host"
)

// turnLength is how long one stage runs before the next has its turn.
const turnLength = 10 * time.Millisecond

// stage is one piece of work on records. Only its step is timed.
type stage struct {
	name string
	// size is the number of records in a step.
	size int
	// prepare runs before each step.
	prepare func()
	step    func()
	// check runs after each step, and compares what the step produced with what it should have.
	check func() error
}

// takeTurn repeats the step for one turn, and returns the wall and CPU time for a record, in ns.
func (s stage) takeTurn() (wall, cpu float64, err error) {
	var records int
	var wallTime, cpuTime time.Duration
	start := time.Now()
	for records == 0 || time.Since(start) < turnLength {
		s.prepare()
		cpuBefore := host.ThreadCPU()
		before := time.Now()
		s.step()
		wallTime += time.Since(before)
		cpuTime += host.ThreadCPU() - cpuBefore
		if err := s.check(); err != nil {
			return 0, 0, fmt.Errorf("%s did not do its work: %w", s.name, err)
		}
		records += s.size
	}
	return float64(wallTime) / float64(records), float64(cpuTime) / float64(records), nil
}

// interleave gives the stages short turns, so that all meet the same
// disturbances. It returns the median turn of each.
func interleave(ctx context.Context, duration time.Duration, stages ...stage) ([]Result, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	wallTimes := make([][]float64, len(stages))
	cpuTimes := make([][]float64, len(stages))
	start := time.Now()
	for {
		for i, s := range stages {
			wall, cpu, err := s.takeTurn()
			if err != nil {
				return nil, err
			}
			wallTimes[i] = append(wallTimes[i], wall)
			cpuTimes[i] = append(cpuTimes[i], cpu)
		}
		if time.Since(start) >= duration || ctx.Err() != nil {
			break
		}
	}
	results := make([]Result, len(stages))
	for i, s := range stages {
		results[i] = Result{Name: s.name, Mpps: new(1e3 / median(wallTimes[i])), CPU: new(median(cpuTimes[i]))}
	}
	return results, nil
}
