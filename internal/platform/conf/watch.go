package conf

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// watchInterval is also how long a file must have been still, so that half of it is never read.
const watchInterval = 250 * time.Millisecond

// Watch notes how a file is now. Until ctx ends, follow then calls reload on
// SIGHUP, and when the file has changed. It looks through symbolic links, and
// outlasts an editor that replaces the file.
func Watch(path string) (follow func(ctx context.Context, reload func())) {
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	loaded, _ := os.Stat(path)
	return func(ctx context.Context, reload func()) {
		defer signal.Stop(hangUp)
		tick := time.NewTicker(watchInterval)
		defer tick.Stop()
		for previous := loaded; ; {
			forced := false
			select {
			case <-ctx.Done():
				return
			case <-hangUp:
				forced = true
			case <-tick.C:
			}
			now, _ := os.Stat(path)
			if forced || same(now, previous) && !same(now, loaded) {
				loaded = now
				reload()
			}
			previous = now
		}
	}
}

func same(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
