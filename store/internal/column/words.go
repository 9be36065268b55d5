package column

import "math/bits"

// A column of words is split into nine columns of bytes. The masks have a byte for each word, whose
// bit k says that the word's byte k is not zero. Plane k has those bytes.

// planeRoom leaves room for a vector that reaches past a plane's end, and keeps the planes out of each other's cache sets.
const planeRoom = MaxLen + 5*64

// planes is a column of words, split.
type planes struct {
	// used is how many bytes of each plane have been written, or read.
	used  [8]uint64
	masks [planeRoom]byte
	bytes [8][planeRoom]byte
}

// AppendWords appends a column of up to MaxLen words to dst. Whoever reads it must know its length.
func (p *Packer) AppendWords(dst []byte, words []uint64) []byte {
	present := maskOf(union(words))
	dst = append(dst, present)
	if present == 0 {
		return dst
	}
	p.planes.used = [8]uint64{}
	p.planes.split(words, present)
	dst = p.AppendBytes(dst, p.planes.masks[:len(words)])
	for k, used := range p.planes.used {
		if used > 0 {
			dst = p.AppendBytes(dst, p.planes.bytes[k][:used])
		}
	}
	return dst
}

// Words reads a column of len(words) words.
func (u *Unpacker) Words(words []uint64) {
	first := u.Take(1)
	if len(first) == 0 || first[0] == 0 {
		clear(words)
		return
	}
	present := first[0]
	if u.Bytes(u.planes.masks[:len(words)]) != len(words) {
		u.fail()
	}
	var lengths [8]uint64
	for k := range lengths {
		if present>>k&1 != 0 {
			lengths[k] = uint64(u.Bytes(u.planes.bytes[k][:len(words)]))
		}
	}
	u.planes.used = [8]uint64{}
	u.planes.merge(words, present)
	if u.planes.used != lengths {
		u.fail()
	}
}

// maskOf returns a bit for each byte of the word that is not zero.
func maskOf(word uint64) byte {
	const low7, gather = 0x7f7f7f7f7f7f7f7f, 0x0002040810204081
	tops := (word&low7 + low7 | word) &^ low7
	return byte(tops * gather >> 56)
}

// unionPortable returns the OR of the words.
func unionPortable(words []uint64) (all uint64) {
	for _, word := range words {
		all |= word
	}
	return all
}

// splitPortable splits the words from index first on, which have bytes only in the planes that are present.
func (p *planes) splitPortable(words []uint64, first int, present byte) {
	words = words[first:]
	masks := p.masks[first:][:len(words)]
	for i, word := range words {
		masks[i] = maskOf(word)
	}
	for ; present != 0; present &= present - 1 {
		k := bits.TrailingZeros8(present) & 7
		plane := &p.bytes[k]
		used := p.used[k]
		for _, word := range words {
			b := word >> (8 * k) & 0xff
			plane[used] = byte(b) // a zero is overwritten by the next byte
			used += (b + 0xff) >> 8
		}
		p.used[k] = used
	}
}

// mergePortable is the reverse of splitPortable.
func (p *planes) mergePortable(words []uint64, first int, present byte) {
	words = words[first:]
	masks := p.masks[first:][:len(words)]
	clear(words)
	for ; present != 0; present &= present - 1 {
		k := bits.TrailingZeros8(present) & 7
		plane := &p.bytes[k]
		used := p.used[k]
		for i, mask := range masks {
			bit := uint64(mask) >> k & 1
			words[i] |= (uint64(plane[used]) & -bit) << (8 * k)
			used += bit
		}
		p.used[k] = used
	}
}
