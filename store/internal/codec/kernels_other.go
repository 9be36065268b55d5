//go:build !amd64 || purego

package codec

func strip(records []byte, switchIndex uint16, keys, forms []row, c *chunk) {
	stripPortable(records, switchIndex, keys, forms, c)
}

func rebuild(records []byte, keys, forms []row, c *chunk) { rebuildPortable(records, keys, forms, c) }

func (s *rowSet) add(numbers []uint32, rows []row) { s.addPortable(numbers, rows) }

func (t *tally) count(records []byte, run *Run) int { return t.countPortable(records, run) }

func predict(states []flowState, c *chunk, arrivals, changes []uint64) int {
	return predictPortable(states, c, arrivals, changes)
}

func restore(states []flowState, c *chunk, changes []uint64) int {
	return restorePortable(states, c, changes)
}

func (p *passage) strip(records []byte, sums []uint32, c *passageChunk) {
	p.stripPortable(records, sums, c)
}

func (p *passage) rebuild(records []byte, unit int64, c *passageChunk) {
	p.rebuildPortable(records, unit, c)
}
