package bench

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/ringtap/ringtap/internal/platform/host"
)

// slice is how long one stage runs before the next has its turn.
const slice = 10 * time.Millisecond

// stage is one piece of work on records.
type stage struct {
	name string
	// prepare, if set, runs before each step, and is not timed.
	prepare func()
	// step returns how many records it got right, which must be size.
	step func() int
	size int
}

// interleave gives the stages short slices in turn, so that all meet the same
// disturbances. It returns the median slice of each.
func interleave(ctx context.Context, duration time.Duration, stages ...stage) ([]Result, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	wall, cpu := make([][]float64, len(stages)), make([][]float64, len(stages))
	for start := time.Now(); len(wall[0]) == 0 || time.Since(start) < duration && ctx.Err() == nil; {
		for i, s := range stages {
			var records int
			var wallTime, cpuTime time.Duration
			for turn := time.Now(); records == 0 || time.Since(turn) < slice; records += s.size {
				if s.prepare != nil {
					s.prepare()
				}
				cpuBefore, before := host.ThreadCPU(), time.Now()
				done := s.step()
				wallTime, cpuTime = wallTime+time.Since(before), cpuTime+host.ThreadCPU()-cpuBefore
				if done != s.size {
					return nil, fmt.Errorf("%s got %d of %d records right", s.name, done, s.size)
				}
			}
			wall[i], cpu[i] = append(wall[i], float64(wallTime)/float64(records)), append(cpu[i], float64(cpuTime)/float64(records))
		}
	}
	results := make([]Result, len(stages))
	for i, s := range stages {
		results[i] = Result{Name: s.name, Mpps: new(1e3 / median(wall[i])), CPU: new(median(cpu[i]))}
	}
	return results, nil
}
