package collector

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/store"
)

// A disk buffer is NAME-EPOCH.ring while its stream is open, and
// NAME-EPOCH.closed.ring afterwards. Each switch keeps its latest closed one.
const (
	ringSuffix   = ".ring"
	closedSuffix = ".closed.ring"
)

func ringPath(dir, name string, epoch uint32) string {
	return filepath.Join(dir, fileName(name)+"-"+names.Epoch(epoch)+ringSuffix)
}

// retireRingFile keeps a closed stream's file in place of its switch's earlier
// ones, unless it is empty.
func (c *Collector) retireRingFile(s *stream, collected uint64) error {
	switch {
	case s.ringPath == "":
		return nil
	case collected == 0:
		return os.Remove(s.ringPath)
	}
	return keepRingFile(s.ringPath, s.source.GetSwitch())
}

func keepRingFile(path, switchName string) error {
	dir := filepath.Dir(path)
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), fileName(switchName)+"-") || !strings.HasSuffix(e.Name(), closedSuffix) {
			continue
		}
		// Two names can share a file name, so the header decides.
		old := filepath.Join(dir, e.Name())
		if ring, openErr := store.OpenRing(old); openErr == nil {
			if err = errors.Join(err, ring.Close()); ring.Switch() == switchName {
				err = errors.Join(err, os.Remove(old))
			}
		}
	}
	return errors.Join(err, os.Rename(path, strings.TrimSuffix(path, ringSuffix)+closedSuffix))
}

// fileName returns a short form of name that is safe in a path. Two names may share one.
func fileName(name string) string {
	safe := strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			return r
		}
		return '_'
	}, name)
	return safe[:min(len(safe), 64)]
}
