//go:build !purego

package column

import "golang.org/x/sys/cpu"

// The assembly takes a multiple of vectorWords words, and the portable code the rest.
const vectorWords = 32

var hasVectors = cpu.X86.HasAVX2 && cpu.X86.HasPOPCNT

// shuffles is read by the assembly. For each mask of eight bytes, it has the shuffle that
// packs the chosen bytes together, and the one that spreads them out again.
type shuffles struct{ pack, spread [256][8]byte }

var shuffleTable = func() (s shuffles) {
	const zero = 0x80
	for mask := range 256 {
		var packed byte
		for i := range byte(8) {
			s.spread[mask][i] = zero
			if mask>>i&1 != 0 {
				s.pack[mask][packed] = i
				s.spread[mask][i] = packed
				packed++
			}
		}
	}
	return s
}()

//go:noescape
func unionAVX2(words []uint64) uint64

//go:noescape
func splitAVX2(p *planes, words []uint64, present uint64, s *shuffles)

//go:noescape
func mergeAVX2(p *planes, words []uint64, present uint64, s *shuffles)

// inVectors returns how many of the words the assembly takes.
func inVectors(words []uint64) int {
	if !hasVectors {
		return 0
	}
	return len(words) &^ (vectorWords - 1)
}

func union(words []uint64) uint64 {
	n := inVectors(words)
	all := unionPortable(words[n:])
	if n > 0 {
		all |= unionAVX2(words[:n])
	}
	return all
}

func (p *planes) split(words []uint64, present byte) {
	n := inVectors(words)
	if n > 0 {
		splitAVX2(p, words[:n], uint64(present), &shuffleTable)
	}
	p.splitPortable(words, n, present)
}

func (p *planes) merge(words []uint64, present byte) {
	n := inVectors(words)
	if n > 0 {
		mergeAVX2(p, words[:n], uint64(present), &shuffleTable)
	}
	p.mergePortable(words, n, present)
}
