// Package analysis gives answers from records.
package analysis

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/ringtap/ringtap/internal/units"
	"github.com/ringtap/ringtap/store"
)

// Source is where records are read from: a history, or a disk buffer.
type Source struct {
	// Path names a history's directory or a ring file.
	Path string
	// Warn is told of damage, which reading goes on past.
	Warn func(string)
}

// Coverage is what a scan passed over, wanted or not.
type Coverage struct {
	Records uint64
	// Gap counts the records that were sent and are not there.
	Gap store.Gap
}

// Note says how far an answer can be trusted.
func (c *Coverage) Note() string {
	absent := c.Gap.Lost + c.Gap.Overrun + c.Gap.Unstored
	if absent == 0 {
		return "telemetry loss: none"
	}
	return fmt.Sprintf("telemetry loss: %s of %s records are missing (%s lost, %s overrun, %s unstored)",
		units.Count(absent), units.Count(c.Records+absent), units.Count(c.Gap.Lost), units.Count(c.Gap.Overrun), units.Count(c.Gap.Unstored))
}

// Scan calls visit with each batch in the order of collection, until that fails or ctx ends.
func (s Source) Scan(ctx context.Context, visit func(*store.Batch) error) (*Coverage, error) {
	c := new(Coverage)
	count := func(b *store.Batch) error {
		c.Records += uint64(b.Len())
		c.Gap.Add(b.Gap)
		if err := ctx.Err(); err != nil {
			return err
		}
		return visit(b)
	}
	if info, err := os.Stat(s.Path); err == nil && !info.IsDir() {
		return c, scanRing(s.Path, count)
	}
	history, err := store.OpenHistory(s.Path)
	if err != nil {
		return c, err
	}
	history.Damage = func(e *store.DamageError) { s.Warn(e.Error()) }
	return c, history.Scan(time.Time{}, time.Time{}, count)
}

func scanRing(path string, visit func(*store.Batch) error) error {
	ring, err := store.OpenRing(path)
	if err != nil {
		return fmt.Errorf("%w; name a history's directory, or a .ring file", err)
	}
	defer ring.Close() //nolint:errcheck // only read
	store.NewReader(ring, store.ReaderOptions{}).Finish(time.Now(), func(b *store.Batch) {
		if err == nil {
			err = visit(b)
		}
	})
	return err
}
