package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/p4src"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// An entry is never installed twice. A stream that is sound is adopted, and any
// other is mended by one move: open a new stream, swap the entry, wait for the
// old counter to be still, and close the old stream with that count.

// tendStreams gives each lane whose collector answers a sound stream.
func (s *session) tendStreams(ctx context.Context, v *view) (failures error) {
	lanes := s.config.Telemetry.ByNumber()
	for _, number := range slices.Sorted(maps.Keys(lanes)) {
		l := s.link(lanes[number].Collector)
		if l.err != nil {
			failures = errors.Join(failures, l.err)
		} else if why := s.fault(number, l, v); why != "" {
			failures = errors.Join(failures, s.replaceStream(ctx, number, l, v, why))
		}
		if lost(failures) {
			break
		}
	}
	return failures
}

// fault says why a lane needs a new stream, or is empty.
func (s *session) fault(lane uint64, l *link, v *view) string {
	entry, installed := v.streams[lane]
	stream := l.live(entry.epoch())
	switch {
	case !installed:
		return "there was none"
	case stream == nil:
		return "the collector does not know the old one"
	case stream.GetState() == api.StreamState_STREAM_STATE_FAILED:
		if !s.watchdog(lane).mayReplace() {
			return ""
		}
		return stream.GetError()
	}
	want, err := newStreamEntry(s.config, lane, entry.cell(), stream.GetTarget(), uint32(entry.Params["rkey"].Uint()))
	if err == nil {
		want, err = s.schema.Normalize(want)
	}
	sent, known := v.sent(stream.GetSource())
	switch {
	case err != nil || !entry.SameAction(want) || !proto.Equal(stream.GetSource(), sourceOf(s.config, lane, entry.cell(), stream.GetSource().GetCounterBase())):
		return "the config has changed"
	case !known:
		return "the switch's counter was reset"
	case entry.reliable() && s.watchdog(lane).stalled(entry.epoch(), sent, stream.GetNewest()):
		return "the switch sends, and nothing arrives"
	}
	return ""
}

func (s *session) replaceStream(ctx context.Context, lane uint64, l *link, v *view, why string) error {
	news := fmt.Sprintf("open a stream to collector %s (%s)", l.collector.Name, why)
	if s.opts.DryRun {
		s.changed(news)
		return nil
	}
	cell, err := s.freeCell(v)
	if err != nil {
		return err
	}
	opened, err := l.open(ctx, sourceOf(s.config, lane, cell, v.cells[cell]), s.opts.ClockZero)
	if err != nil {
		return err
	}
	s.changed(news)
	s.note(func(h *Health) { h.StreamsOpened++ })
	entry, err := newStreamEntry(s.config, lane, cell, opened.GetTarget(), opened.GetRkey())
	if err == nil {
		entry, err = s.schema.Normalize(entry)
	}
	if err != nil {
		return err
	}
	// The way out and the way back are ready before the first frame.
	_, replacing := v.streams[lane]
	t := &s.config.Telemetry
	if err := s.syncSession(ctx, t.CloneSession+uint32(lane), t.ByNumber()[lane].Port, replacing); err != nil {
		return err
	}
	all := append(slices.Collect(maps.Values(v.streams)), streamEntry{entry})
	if err := s.syncTable(ctx, p4src.Replies, replyEntries(s.config, all...)); err != nil {
		return err
	}
	swap, err := s.tableUpdate(upsert(replacing), entry)
	if err == nil {
		err = s.write(ctx, swap)
	}
	if err == nil {
		v.streams[lane] = streamEntry{entry}
	}
	return err
}

// freeCell takes cells in turn, so that one is left alone for as long as can be:
// a collector that is out of reach may still be owed its count.
func (s *session) freeCell(v *view) (uint64, error) {
	var used [p4src.Cells]bool
	for _, e := range v.streams {
		used[e.cell()%p4src.Cells] = true
	}
	for _, l := range s.links {
		for _, stream := range l.streams {
			used[stream.GetSource().GetCounterCell()%p4src.Cells] = true
		}
	}
	if s.nextCell == 0 {
		for _, e := range v.streams {
			s.nextCell = max(s.nextCell, e.cell()+1)
		}
	}
	for range p4src.Cells {
		cell := s.nextCell % p4src.Cells
		if s.nextCell++; !used[cell] {
			return cell, nil
		}
	}
	return 0, fmt.Errorf("all %d of its counters serve streams that are still open: bring their collectors back", p4src.Cells)
}

// closeOrphans closes the streams that the switch no longer writes to. Those in
// uncounted outlived the switch's counters, and close without a final count.
func (s *session) closeOrphans(ctx context.Context, v *view) (failures error) {
	for _, l := range s.links {
		for epoch, stream := range l.streams {
			if l.err != nil || v.streams.has(epoch) {
				continue
			}
			if !s.opts.DryRun {
				if err := s.closeStream(ctx, l, stream, v); err != nil {
					failures = errors.Join(failures, err)
					continue
				}
			}
			s.changed(fmt.Sprintf("close stream %s at collector %s", names.Epoch(epoch), l.collector.Name))
		}
	}
	return failures
}

func (s *session) closeStream(ctx context.Context, l *link, stream *api.Stream, v *view) error {
	epoch := stream.GetTarget().GetEpoch()
	var final *uint64
	if !s.uncounted[epoch] {
		still, err := s.awaitStill(ctx, v, stream.GetSource())
		if err != nil {
			return err
		}
		if sent, _ := v.sent(stream.GetSource()); still {
			final = &sent
		}
	}
	err := l.closeStream(ctx, epoch, final)
	if err == nil {
		delete(s.uncounted, epoch)
	}
	return err
}

// noteRestart marks every known stream as uncounted if the switch has no stream
// at all, as after a restart or a new pipeline.
func (s *session) noteRestart(v *view) {
	if len(v.streams) > 0 {
		return
	}
	clear(s.uncounted)
	for _, l := range s.links {
		for epoch := range l.streams {
			s.uncounted[epoch] = true
		}
	}
}
