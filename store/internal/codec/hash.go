package codec

import (
	"math/bits"
	"net/netip"
)

// This file is the hashes that a segment's filter holds. They are part of the file format.

// The hashes of a flow.
const (
	srcHost = iota
	dstHost
	srcEnd
	dstEnd
)

// HostHash returns the filter's hash of an address.
func HostHash(addr netip.Addr) uint64 {
	if addr.Is4() {
		bytes := addr.As4()
		return hostHash(uint64(le.Uint32(bytes[:])), 0)
	}
	bytes := addr.As16()
	return hostHash(le.Uint64(bytes[:]), le.Uint64(bytes[8:]))
}

// EndHash returns the filter's hash of an address with a port.
func EndHash(end netip.AddrPort) uint64 {
	return endHash(HostHash(end.Addr()), bits.ReverseBytes16(end.Port()))
}

// hostHash takes an address as two little-endian words.
func hostHash(first, second uint64) uint64 { return scramble(scramble(first+golden) + second) }

// endHash takes the port's bytes as little-endian.
func endHash(host uint64, port uint16) uint64 { return scramble(host + uint64(port) + 1) }

func scramble(v uint64) uint64 { return mix(v, golden) }

// hashes returns the hashes of a key. Whatever its protocol, the start of its transport field is taken for ports.
func (r *row) hashes() [4]uint64 {
	src0, src1, dst0, dst1 := r.ends()
	src, dst := hostHash(src0, src1), hostHash(dst0, dst1)
	return [4]uint64{src, dst, endHash(src, uint16(r[keyPorts])), endHash(dst, uint16(r[keyPorts]>>16))}
}
