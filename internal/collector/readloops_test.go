package collector

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/ringtap/ringtap/internal/platform/host"
)

func TestEachLaneGetsAReadLoopWhileThereAreCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4))
	for _, c := range []struct {
		config          Config
		switches, lanes int
		wantLoops       int
	}{
		{Config{}, 3, 1, 1},
		{Config{}, 2, 3, 3},
		{Config{}, 1, 8, 4},
		{Config{Readers: 2}, 1, 2, 2},
		{Config{ReaderCPUs: host.CPUs{0}}, 1, 3, 1},
	} {
		f := start(t, c.config)
		for n := range c.switches * c.lanes {
			req := request(fmt.Sprint("switch", n/c.lanes))
			req.ID = fmt.Sprint(n)
			req.Source.Lane = uint32(n % c.lanes)
			_, err := f.OpenStream(t.Context(), req)
			check(t, err)
		}
		loops := *f.readLoops.Load()
		for _, loop := range loops {
			if len(loops) != c.wantLoops || loop.streamCount() != c.switches*c.lanes/c.wantLoops {
				t.Errorf("%+v: one of %d loops has %d streams", c, len(loops), loop.streamCount())
			}
		}
	}
}
