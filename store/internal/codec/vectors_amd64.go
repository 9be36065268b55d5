//go:build !purego

package codec

import "math/bits"

// This file turns the layouts into the masks, shuffles and weights that strip_amd64.s reads.

// The assembly loads and stores these windows of a record: 16 bytes, or 32 for the wide ones.
const (
	pathWindow      = offFlags
	ipWindow        = offL4Words
	portsWindow     = offTransport - 8 // puts the ports where a key has them
	sizesWindow     = offTransport + 2
	sequencesWindow = offTransport + 4
	lastWindow      = offSeal - 32 // wide
)

// vectorLayoutShift is the logarithm of a vectorLayout's size.
const vectorLayoutShift = 10

type vectorLayout struct {
	// Masks for the key and the form.
	keyAddresses, formLast                 [32]byte
	keyPorts, keyLayout, keyTail, formBody [16]byte

	// Shuffles from a window to a vector. The vectors are the form's first two words, the four
	// numbers, and the sizes followed by the checksum.
	formFromIP, numbersFromSequences, numbersFromStamps, sizesFromIP, sizesFromTransport [16]byte

	// Shuffles from a vector to the IP window, to the wide window at portsWindow, and to the last window.
	ipFromForm, ipFromSizes                         [16]byte
	portsFromNumbers, portsFromSizes, portsFromTail [32]byte
	lastFromNumbers, lastFromTail                   [32]byte

	// Weights of 1 choose the 16-bit words that checksums add up, in the wide windows at offAddresses,
	// offTransport, lastWindow and offIP. The multiplier is signed, and the biases make up for that.
	pseudoWeights, transportWeights, lastWeights, ipWeights [16]uint16
	biases                                                  [4]uint32

	// Offsets in the record. A checksum that the layout lacks is written to the number, which is filled in later.
	tailAt, stampsAt, checksumAt, ipChecksumAt uint64

	isTCP, isUDP, isIPv4, overhead uint32

	_ [1<<vectorLayoutShift - 592]byte
}

type vectorTables struct {
	layouts [layoutCount]vectorLayout

	// The bits of a layout's number, by the record's protocol, flags and first byte of IP.
	byProto, byFlags, byVersion [256]uint8
	// transportByFlags is all ones if the transport header is filled.
	transportByFlags [256]uint8

	keyFromPath, pathFromKey [16]byte
	signs                    [16]uint16
}

var vectors = newVectorTables()

func newVectorTables() *vectorTables {
	v := &vectorTables{byProto: transports}
	for number := range v.layouts {
		v.layouts[number].set(uint8(number))
	}
	for b := range 256 {
		v.byFlags[b] = layoutOf(&record{offFlags: byte(b)})
		v.byVersion[b] = layoutOf(&record{offFlags: 1 << 4, offIP: byte(b)})
		v.transportByFlags[b] = -uint8(oneIf(b&flagTransport != 0))
	}
	path := origins{offFlags, offProto, offInPort, offInPort + 1, offOutPort, offOutPort + 1, offOutPort + 2, offOutPort + 3}
	v.keyFromPath = path.gather(pathWindow)
	path.scatter(v.pathFromKey[:], pathWindow)
	for i := range v.signs {
		v.signs[i] = 0x8000
	}
	return v
}

// origins has the offset in the record of each byte of a vector, or 0 for a byte that is not from the record.
type origins [16]uint8

const shuffleZero = 0x80

// putField makes the vector hold a big-endian field as a little-endian number.
func (o *origins) putField(at int, p place) {
	for i := range p.size {
		o[at+int(i)] = p.at + p.size - 1 - i
	}
}

// putMasked makes the vector hold the bytes that a mask keeps of a word.
func (o *origins) putMasked(at int, mask uint64, offset uint8) {
	for i := range uint8(8) {
		if mask>>(8*i)&1 != 0 {
			o[at+int(i)] = offset + i
		}
	}
}

// gather returns the shuffle that fills the vector, as far as it can, from a window.
func (o *origins) gather(window uint8) (shuffle [16]byte) {
	for i, offset := range o {
		shuffle[i] = offset - window
		if shuffle[i] >= 16 {
			shuffle[i] = shuffleZero
		}
	}
	return shuffle
}

// scatter makes the shuffle that fills a window from the vector.
func (o *origins) scatter(shuffle []byte, window uint8) {
	for i := range shuffle {
		shuffle[i] = shuffleZero
	}
	for i, offset := range o {
		if int(offset-window) < len(shuffle) {
			shuffle[offset-window] = byte(i)
		}
	}
}

func putWords(b []byte, words ...uint64) {
	for i, word := range words {
		le.PutUint64(b[8*i:], word)
	}
}

// setWeights gives a weight to each 16-bit word that the masks keep, and returns the bias for them.
func setWeights(weights []uint16, masks ...uint64) (bias uint32) {
	for i, mask := range masks {
		for k := range 4 {
			weights[4*i+k] = uint16(mask >> (16 * k) & 1)
		}
		bias += uint32(bits.OnesCount64(mask)/16) * 0x8000
	}
	return bias
}

func (v *vectorLayout) set(number uint8) {
	const all = 1<<64 - 1
	l := &layouts[number]
	putWords(v.keyAddresses[:], l.keyStart, all, all, all)
	putWords(v.keyPorts[:], 0, l.keyPorts)
	putWords(v.keyLayout[:], 0, uint64(keyLayout(number))<<keyLayoutShift)
	putWords(v.keyTail[:], l.keyTail[:]...)
	putWords(v.formBody[:], l.formBody[:2]...)
	putWords(v.formLast[:], l.formBody[2:]...)

	v.biases[0] = setWeights(v.pseudoWeights[:], l.addresses[:]...)
	v.biases[1] = setWeights(v.transportWeights[:], l.summed[:4]...)
	v.biases[1] += setWeights(v.lastWeights[4:], l.summed[4:]...)
	v.biases[2] = setWeights(v.ipWeights[:], all, all&^(0xffff<<16), 0xffffffff)

	v.tailAt = uint64(l.tailAt)
	v.stampsAt = uint64(max(l.fields[fieldStamp].at, sequencesWindow+16))
	v.checksumAt = uint64(l.fields[fieldChecksum].at)
	v.ipChecksumAt = uint64((offAddresses + 2) & l.isIPv4)
	v.isTCP = uint32(l.isTCP)
	v.isUDP = uint32(l.isUDP)
	v.isIPv4 = uint32(l.isIPv4)
	v.overhead = uint32(l.overhead)
	v.setShuffles(l)
}

func (v *vectorLayout) setShuffles(l *layout) {
	var form, numbers, sizes, tail origins
	form.putMasked(0, l.formIP, offIP)
	form.putMasked(8, l.formIPv4, offAddresses)
	form.putMasked(12, 0xffff, offL4Words)
	for k := range 4 {
		numbers.putField(4*k, l.fields[fieldSeq+k])
		sizes.putField(2*k, l.fields[fieldLength+k])
	}
	tail.putMasked(0, l.keyTail[0], l.tailAt)
	tail.putMasked(8, l.keyTail[1], l.tailAt+8)

	form.scatter(v.ipFromForm[:], ipWindow)
	sizes.scatter(v.ipFromSizes[:], ipWindow)
	numbers.scatter(v.portsFromNumbers[:], portsWindow)
	sizes.scatter(v.portsFromSizes[:], portsWindow)
	tail.scatter(v.portsFromTail[:], portsWindow)
	numbers.scatter(v.lastFromNumbers[:], lastWindow)
	tail.scatter(v.lastFromTail[:], lastWindow)

	checksum := l.fields[fieldChecksum]
	sizes.putMasked(8, 1<<(8*checksum.size)-1, checksum.at)
	v.formFromIP = form.gather(ipWindow)
	v.numbersFromSequences = numbers.gather(sequencesWindow)
	v.numbersFromStamps = numbers.gather(uint8(v.stampsAt))
	v.sizesFromIP = sizes.gather(ipWindow)
	v.sizesFromTransport = sizes.gather(sizesWindow)
}
