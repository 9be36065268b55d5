package collector

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const checkpointName = "streams.json"

// checkpoint is what the next collector needs to close this one's books, if it never gets to.
type checkpoint struct {
	// Written is where the history ended.
	Written store.Position `json:"written"`
	Streams []savedStream  `json:"streams"`
}

// savedStream is a stream that is open, or closed and unsettled.
type savedStream struct {
	Stream json.RawMessage `json:"stream"`
	Stored store.Stored    `json:"stored"`
}

// checkpointPath is empty for a collector that keeps nothing on disk.
func (c *Collector) checkpointPath() string {
	if dir := cmp.Or(c.config.HistoryDir, c.config.RingDir); dir != "" {
		return filepath.Join(dir, checkpointName)
	}
	return ""
}

func (c *Collector) keepCheckpoints() {
	tick := time.NewTicker(syncInterval)
	defer tick.Stop()
	for {
		select {
		case <-c.stop:
			return
		case <-tick.C:
			c.checkpoint()
		}
	}
}

// checkpoint saves the streams if they have changed. One goroutine calls it at a time.
func (c *Collector) checkpoint() {
	path := c.checkpointPath()
	if path == "" {
		return
	}
	var saved checkpoint
	var stored map[uint32]store.Stored
	if c.history != nil {
		saved.Written, stored = c.history.Written()
	}
	streams := c.unsettledStreams()
	for _, s := range c.openStreams() {
		streams = append(streams, c.describe(s, keptRanges))
	}
	for _, s := range streams {
		text, _ := protojson.Marshal(withMissing(s, keptRanges)) // its names are valid UTF-8
		saved.Streams = append(saved.Streams, savedStream{text, stored[s.GetTarget().GetEpoch()]})
	}
	// A failure leaves the last one, from which recovery only has more to read. The history reports the disk.
	if text, _ := json.Marshal(saved); !bytes.Equal(text, c.saved) && (len(streams) > 0 || c.saved != nil) && host.ReplaceFile(path, text) == nil {
		c.saved = text
	}
}

func (c *Collector) loadCheckpoint() (saved checkpoint, streams []*api.Stream, err error) {
	if c.saved, err = os.ReadFile(c.checkpointPath()); errors.Is(err, os.ErrNotExist) {
		return saved, nil, nil
	} else if err == nil {
		err = json.Unmarshal(c.saved, &saved)
	}
	for _, s := range saved.Streams {
		stream := new(api.Stream)
		err, streams = errors.Join(err, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(s.Stream, stream), checkSeen(stream)), append(streams, stream)
	}
	if err != nil {
		return checkpoint{}, nil, err
	}
	return saved, streams, nil
}
