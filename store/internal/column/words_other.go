//go:build !amd64 || purego

package column

func union(words []uint64) uint64 { return unionPortable(words) }

func (p *planes) split(words []uint64, present byte) { p.splitPortable(words, 0, present) }

func (p *planes) merge(words []uint64, present byte) { p.mergePortable(words, 0, present) }
