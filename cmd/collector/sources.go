package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/query/scan"
)

// sources is where a question's records are: in stores on this host, and with collectors.
type sources struct {
	paths      []string
	collectors remotes
}

func (s *sources) flags(f *pflag.FlagSet) {
	cli.RepeatedFlag(f, &s.paths, "store", "", "the `path` of a history's directory, or of a .ring file; repeat it for more")
	s.collectors.flags(f, "")
}

// open returns all sources as one.
func (s *sources) open(ctx context.Context) (scan.Source, error) {
	if s.count() == 0 {
		s.useInstalled()
	}
	if s.count() == 0 {
		return scan.Source{}, errors.New("--store is missing: name the directory that `serve` or `demo` keeps its records in, " +
			"or a running collector with --collector")
	}
	collectors, err := s.dial(ctx)
	if err != nil {
		return scan.Source{}, err
	}
	source, err := merge(s.paths, collectors)
	source.Damage = func(err error) { cli.Warn(err.Error()) }
	return source, err
}

func (s *sources) count() int { return len(s.paths) + len(s.collectors.addresses) }

func (s *sources) dial(ctx context.Context) ([]*remote, error) {
	if s.count() > scan.MaxSources {
		return nil, fmt.Errorf("%d stores and collectors are too many: name at most %d", s.count(), scan.MaxSources)
	}
	return s.collectors.dial(ctx)
}

// merge opens stores, and returns them and the histories of some collectors as one source.
func merge(paths []string, collectors []*remote) (scan.Source, error) {
	var all []scan.Source
	for i, path := range paths {
		namedBefore := slices.ContainsFunc(paths[:i], func(earlier string) bool { return isSameFile(earlier, path) })
		if namedBefore {
			continue
		}
		source, err := scan.Open(path)
		if err != nil {
			return scan.Source{}, err
		}
		all = append(all, source)
	}
	for _, c := range collectors {
		all = append(all, c.source())
	}
	return scan.Merge(all...), nil
}

func isSameFile(a, b string) bool {
	infoA, _ := os.Stat(a)
	infoB, _ := os.Stat(b)
	return os.SameFile(infoA, infoB)
}
