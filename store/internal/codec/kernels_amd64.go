//go:build !purego

package codec

import "golang.org/x/sys/cpu"

// Each function here does in assembly just what its portable twin does. The assembly checks no lengths.

// useAssembly is a variable so that tests can compare the twins. Every CPU with AVX2 also has MOVBE.
var useAssembly = cpu.X86.HasAVX2 && cpu.X86.HasAES

//go:noescape
func stripAVX2(records []byte, switchIndex uint64, keys, forms []row, c *chunk, v *vectorTables)

//go:noescape
func rebuildAVX2(records []byte, keys, forms []row, c *chunk, v *vectorTables)

// addAVX2 returns the new length of s.rows.
//
//go:noescape
func addAVX2(s *rowSet, numbers []uint32, rows []row) int

//go:noescape
func countAVX2(t *tally, records []byte, run *Run) int

//go:noescape
func predictAVX2(states []flowState, c *chunk, arrivals, changes []uint64) int

//go:noescape
func restoreAVX2(states []flowState, c *chunk, changes []uint64) int

//go:noescape
func stripPassageAMD64(p *passage, records []byte, sums []uint32, c *passageChunk)

//go:noescape
func rebuildPassageAMD64(p *passage, records []byte, unit int64, c *passageChunk)

func strip(records []byte, switchIndex uint16, keys, forms []row, c *chunk) {
	if !useAssembly {
		stripPortable(records, switchIndex, keys, forms, c)
		return
	}
	stripAVX2(records, uint64(switchIndex), keys, forms, c, vectors)
}

func rebuild(records []byte, keys, forms []row, c *chunk) {
	if !useAssembly {
		rebuildPortable(records, keys, forms, c)
		return
	}
	rebuildAVX2(records, keys, forms, c, vectors)
}

func (s *rowSet) add(numbers []uint32, rows []row) {
	if !useAssembly || len(rows) == 0 {
		s.addPortable(numbers, rows)
		return
	}
	s.rows = s.rows[:addAVX2(s, numbers, rows)]
}

func (t *tally) count(records []byte, run *Run) int {
	if !useAssembly {
		return t.countPortable(records, run)
	}
	return countAVX2(t, records, run)
}

func predict(states []flowState, c *chunk, arrivals, changes []uint64) int {
	if !useAssembly {
		return predictPortable(states, c, arrivals, changes)
	}
	return predictAVX2(states, c, arrivals, changes)
}

func restore(states []flowState, c *chunk, changes []uint64) int {
	if !useAssembly {
		return restorePortable(states, c, changes)
	}
	return restoreAVX2(states, c, changes)
}

func (p *passage) strip(records []byte, sums []uint32, c *passageChunk) {
	if !useAssembly {
		p.stripPortable(records, sums, c)
		return
	}
	stripPassageAMD64(p, records, sums, c)
}

func (p *passage) rebuild(records []byte, unit int64, c *passageChunk) {
	if !useAssembly {
		p.rebuildPortable(records, unit, c)
		return
	}
	rebuildPassageAMD64(p, records, unit, c)
}
