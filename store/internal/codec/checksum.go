package codec

import "math/bits"

// The Internet checksum is the same in either byte order, so all sums here are of little-endian words.

// add is one's complement addition.
func add(a, b uint64) uint64 {
	sum, carry := bits.Add64(a, b, 0)
	return sum + carry
}

// fold returns a sum in 16 bits.
func fold(sum uint64) uint16 {
	half := uint32((sum + bits.RotateLeft64(sum, 32)) >> 32)
	return uint16((half + bits.RotateLeft32(half, 16)) >> 16)
}

// ipChecksum returns the right checksum for an IPv4 header without options.
func ipChecksum(r *record) uint16 {
	rest := uint64(le.Uint16(r[offAddresses:]))
	return ^fold(add(add(le.Uint64(r[offIP:]), le.Uint64(r[offAddresses+4:])), rest))
}

// stripIPChecksum returns the mode of IPv4's checksum, and by how much it is wrong.
// That is the same for all packets of a flow whose addresses were rewritten.
func (l *layout) stripIPChecksum(r *record) (mode uint64, wrongBy uint16) {
	if l.isIPv4 == 0 {
		return 0, 0
	}
	checksum := le.Uint16(r[offAddresses+2:])
	if checksum == 0 {
		return zeroIPChecksum, 0
	}
	return 0, checksum - ipChecksum(r)
}

// pseudoHeaderSum returns the sum of the addresses, the protocol and the transport's length.
func (l *layout) pseudoHeaderSum(r *record, ipLength uint16) uint64 {
	length := ipLength - l.overhead - 1 - 4*uint16(r[offL4Words])
	sum := uint64(bits.ReverseBytes16(length)) + uint64(r[offProto])<<8
	for k, mask := range &l.addresses {
		sum = add(sum, le.Uint64(r[offAddresses+8*k:])&mask)
	}
	return sum
}

// expectedChecksum returns the right checksum for a TCP segment without data, and 0 for any other packet.
func (l *layout) expectedChecksum(r *record, pseudoHeader uint64, length uint16) uint16 {
	if length&l.isTCP != noPayload {
		return 0
	}
	sum := pseudoHeader
	for k, mask := range &l.summed {
		sum = add(sum, le.Uint64(r[offTransport+8*k:])&mask)
	}
	return ^fold(sum)
}

// stripTransportChecksum returns the mode of the transport's checksum, and what is left to store of it.
func (l *layout) stripTransportChecksum(r *record, ipLength, length uint16) (mode uint64, rest uint16) {
	checksum := bits.ReverseBytes16(uint16(l.get(r, fieldChecksum)))
	if checksum == 0 {
		return zeroTransportChecksum, 0
	}
	pseudoHeader := l.pseudoHeaderSum(r, ipLength)
	if checksum == fold(pseudoHeader) {
		return pseudoHeaderChecksum, 0
	}
	return 0, checksum ^ l.expectedChecksum(r, pseudoHeader, length)
}

// rebuildTransportChecksum is the reverse of stripTransportChecksum.
func (l *layout) rebuildTransportChecksum(r *record, ipLength, length uint16, modes uint64, rest uint16) uint16 {
	if modes&zeroTransportChecksum != 0 {
		return 0
	}
	pseudoHeader := l.pseudoHeaderSum(r, ipLength)
	if modes&pseudoHeaderChecksum != 0 {
		return fold(pseudoHeader)
	}
	return rest ^ l.expectedChecksum(r, pseudoHeader, length)
}
