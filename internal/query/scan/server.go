package scan

import (
	"slices"
	"time"

	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// This file is the collector's side of a remote scan. It sends each block in its smallest form
// that will do: as a digest, as its table of flows, or as it is stored.

const (
	// Pulse is the longest that a collector lets a client wait for a response.
	Pulse = time.Second

	// These are about the bytes that each takes in a digest.
	runBytes, batchBytes, flowBytes = 40, 40, 150
	// untriedBlocks is how many blocks go out undecoded after one whose digest was no smaller than itself.
	untriedBlocks = 15
)

// Server scans a history for remote clients. All of its scans decode into the same memory, so
// only one may work at a time. Another may work while one is inside its call of send.
type Server struct {
	part Part
}

// Scan calls send with the messages of each item in turn. It stops at send's first error.
// The pieces of a stored block are valid only until send returns.
func (s *Server) Scan(source Source, req *Request, send func([]*api.ScanItem) error) error {
	source.until = req.until
	scan := servedScan{Request: req, part: &s.part}
	return source.historyItems(&req.scope, func(it item) error {
		if err := scan.addItem(it); err != nil {
			return err
		}
		messages := scan.messages
		scan.messages = nil
		return send(messages)
	})
}

type servedScan struct {
	*Request
	itemWriter
	part    *Part
	stored  []byte // the block that is being sent
	untried int    // the blocks that are still to go out undecoded
}

func (s *servedScan) addItem(it item) error {
	if it.digest != nil {
		it.digest.withhold(s.maxVersion)
	}
	if it.block == nil {
		s.addPlain(it)
		return nil
	}
	err := s.addBlock(it)
	if isDamage(err) {
		s.addPlain(item{damage: err})
	} else if err != nil {
		return err
	}
	if err != nil || s.part.vanished {
		s.addPlain(item{breach: breachOfUnread(it.block, s.part.vanished)})
	}
	return nil
}

func (s *servedScan) addBlock(it item) error {
	p := s.part
	p.reset()
	b, isStored := it.block.(store.Block)
	if !isStored || !s.takesBlocks || it.numbersOnly || b.HasLedger() || it.isSummed(b) {
		err := p.fill(it, &s.scope)
		p.withhold(s.maxVersion)
		s.addPart(p)
		return err
	}

	_, whole := b.StoredSize()
	if p.fillOutline(b, &s.scope) {
		switch {
		case it.ruledOut || p.inRange == 0:
			s.addPart(p)
			return nil
		case s.scope.takesFlowsOf(b) && !s.scope.isSelective():
			return s.addCopy(b.AppendStoredFlows)
		case p.fillFlows(b, &s.scope):
			return s.addFlows(b)
		case p.fillNeeded(b, &s.scope) && p.digestSize() <= whole:
			s.addPart(p)
			return nil
		}
		p.reset()
	}
	return s.addRecords(b)
}

// addFlows sends the part, which has all that is needed of a block, or else the block's table of flows.
func (s *servedScan) addFlows(b store.Block) error {
	withoutData, _ := b.StoredSize()
	if s.part.digestSize() > withoutData {
		return s.addCopy(b.AppendStoredFlows)
	}
	s.addPart(s.part)
	return nil
}

// addRecords sends the wanted records of a block, or else the whole block.
func (s *servedScan) addRecords(b store.Block) error {
	allWanted := !s.scope.isSelective() && s.scope.holds(b.Span())
	if allWanted || s.untried > 0 {
		s.untried--
		return s.addCopy(b.AppendStored)
	}
	if err := s.part.fillRecords(b, &s.scope); err != nil {
		return err
	}
	_, whole := b.StoredSize()
	if s.part.digestSize() > whole {
		s.untried = untriedBlocks
		return s.addCopy(b.AppendStored)
	}
	s.addPart(s.part)
	return nil
}

func (s *servedScan) addCopy(appendTo func([]byte, *store.BlockBuffer) ([]byte, error)) (err error) {
	s.stored, err = appendTo(s.stored[:0], &s.part.buffer)
	s.part.vanished = err == nil && len(s.stored) == 0
	s.addStored(s.stored)
	return err
}

// withhold takes out the records of a version after maxVersion, and their sums, and counts them as of an unknown version.
func (p *Part) withhold(maxVersion uint32) {
	p.unknownVersion += filter.Withhold(&p.Batches, 0, maxVersion)
	isLater := func(version uint8, packets uint64) bool {
		later := uint32(version) > maxVersion
		if later {
			p.unknownVersion += packets
		}
		return later
	}
	p.Flows = slices.DeleteFunc(p.Flows, func(f store.Flow) bool { return isLater(f.Key.Version(), f.Packets) })
	p.Totals = slices.DeleteFunc(p.Totals, func(t store.PortTotal) bool { return isLater(t.Kind>>4, t.Packets) })
}

// digestSize joins the part's runs, and returns about the bytes that it takes in messages.
func (p *Part) digestSize() int {
	p.runs = joinRuns(p.runs)
	size := len(p.runs)*runBytes + len(p.Flows)*flowBytes
	for i := range p.Batches {
		size += batchBytes + len(p.Batches[i].Records)
	}
	return size
}
