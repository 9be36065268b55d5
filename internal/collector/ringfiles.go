package collector

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/ringtap/ringtap/internal/wire"
	"github.com/ringtap/ringtap/store"
)

// A disk buffer is NAME-EPOCH.ring while its stream is open, and
// NAME-EPOCH.closed.ring afterwards. Each switch keeps its latest closed one.
const (
	ringSuffix   = ".ring"
	closedSuffix = ".closed.ring"
)

func ringPath(dir, name string, epoch uint32) string {
	return filepath.Join(dir, wire.FileName(name)+"-"+wire.Epoch(epoch)+ringSuffix)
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
		if !strings.HasPrefix(e.Name(), wire.FileName(switchName)+"-") || !strings.HasSuffix(e.Name(), closedSuffix) {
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
