package scan

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/ringtap/ringtap/store"
)

// Source is where records are read from: a history, a disk buffer, a collector, or several of those.
type Source struct {
	// Damage, if set, is called for each part that cannot be read. Reading goes on past it.
	Damage func(error)
	// Watch, if set, is called before each block of each scan. It may wait, and its error ends the scan.
	// The sources of a merge call it from goroutines of their own.
	Watch func(Advance) error

	name string
	// At most one of these three is set, and none for a disk buffer.
	history   *store.History
	collector *Collector
	merged    []Source

	after, until store.Position
	isStep       bool
	earlier      Streams
	// firstPass is the coverage of the scan that this one repeats.
	firstPass *Coverage
}

// Open returns the history in a directory, or the disk buffer in a file.
func Open(path string) (Source, error) {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		return Source{name: path}, nil
	}
	history, err := store.OpenHistory(path)
	return Source{name: path, history: history}, explainDenied(err)
}

// explainDenied adds the remedy to an error that says that this user may not read a history.
func explainDenied(err error) error {
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w; join the collector's --store-group, or ask it with --collector", err)
	}
	return err
}

// Name returns the path of a source or the address of its collector, or those of all that it merges.
func (s Source) Name() string { return s.name }

// Collector returns the collector that the source is, or nil.
func (s Source) Collector() *Collector { return s.collector }

// Between returns the blocks of a history between two positions, as one step of reading it while it grows.
// earlier is the Streams of the step before, or nil if that is not known.
func (s Source) Between(after, until store.Position, earlier Streams) Source {
	s.after, s.until = after, until
	s.isStep = true
	s.earlier = earlier
	return s
}

// Again returns the blocks that an earlier scan read, for another pass. It reports no damage a second time.
// A collector that fails in that pass makes the earlier coverage partial.
func (s Source) Again(earlier *Coverage) Source {
	s.until = earlier.End
	s.Damage = nil
	s.firstPass = earlier
	s.merged = slices.Clone(s.merged)
	for i := range s.merged {
		s.merged[i] = s.merged[i].Again(earlier.merged[i])
	}
	return s
}
