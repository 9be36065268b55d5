//go:build !purego

package icrc

import (
	"encoding/binary"

	"github.com/klauspost/crc32"
	"golang.org/x/sys/cpu"
)

// Both kernels rest on one identity. Read a message of L bytes as a
// little-endian polynomial m(y) over GF(2). Its CRC, apart from the initial and
// final inversion, is m(y) * y^(-8L) mod P. So the 64-bit word that starts d
// bytes before the end is multiplied by the key y^(64-8d) mod P, the products
// are summed, and one Montgomery step divides the sum by y^64. No product
// waits for another, so the multiplier is never idle.

const (
	poly = 0x1db710641 // P, the CRC-32 polynomial, reflected

	// The assembly takes packets of these lengths; others go to Checksum.
	minPacket = 64
	maxPacket = 4224 // the largest RoCE MTU and its headers

	// keyRow is the number of keys for one packet length modulo 8, with room
	// for a 64-byte load that starts at the last one.
	keyRow = maxPacket/8 + 8
)

// constants is read by the assembly, through the offsets in go_asm.h.
type constants struct {
	sealKeys [recordSize / 8]uint64
	reduce   [2]uint64 // 1/P mod y^64, and P
	lastKeys [2]uint64 // the keys of a packet's last 16 bytes
	keepLast [32]byte  // 16 bytes from offset n keep a block's last n bytes
	thirds   [4]uint32 // the third 32-bit word of each 128-bit lane
	sealZero uint32    // the CRC of a blank record: both inversions at once

	// With s = maxPacket-L, the keys for a packet of L bytes start at keys[s%8][s/8].
	keys [8][keyRow]uint64
}

// shape tells the assembly how one form of RoCE is masked.
type shape struct {
	ones  [minPacket]byte // ORed into the start of the packet
	start [minPacket]byte // then XORed in: the CRC's state after the prefix

	// A packet whose first byte AND leadMask is not lead has IPv4 options,
	// which move the masks.
	leadMask, lead byte
}

var (
	consts constants
	shapes [V2IPv6 + 1]shape
)

// The checksums functions stop at the first packet that they cannot take, and
// return how many packets came before it.

//go:noescape
func checksumsAVX512(sums []uint32, packets [][]byte, s *shape, c *constants) int

//go:noescape
func checksumsPCLMUL(sums []uint32, packets [][]byte, s *shape, c *constants) int

// sealsAVX512 takes a multiple of four records.
//
//go:noescape
func sealsAVX512(sums []uint32, dst, src []byte, c *constants)

//go:noescape
func sealsPCLMUL(sums []uint32, dst, src []byte, c *constants)

// vectorKernels returns the kernels that this CPU can run, fastest first.
func vectorKernels() []kernel {
	x := &cpu.X86
	if !x.HasPCLMULQDQ || !x.HasAVX {
		return nil
	}
	fillConstants()
	narrow := kernel{
		name:      "pclmulqdq",
		checksums: withFallback(checksumsPCLMUL),
		seals:     func(sums []uint32, dst, src []byte) { sealsPCLMUL(sums, dst, src, &consts) },
	}
	hasWide := x.HasAVX512F && x.HasAVX512BW && x.HasAVX512VL && x.HasAVX512VPCLMULQDQ && x.HasBMI2
	if !hasWide {
		return []kernel{narrow}
	}
	wide := kernel{
		name:      "avx512-vpclmulqdq",
		checksums: withFallback(checksumsAVX512),
		seals: func(sums []uint32, dst, src []byte) {
			n := len(sums) &^ 3
			sealsAVX512(sums[:n], dst, src, &consts)
			if dst != nil {
				dst = dst[n*recordSize:]
			}
			sealsPCLMUL(sums[n:], dst, src[n*recordSize:], &consts)
		},
	}
	return []kernel{wide, narrow}
}

// withFallback hands the packets that the assembly declines to Checksum.
func withFallback(run func([]uint32, [][]byte, *shape, *constants) int) func([]uint32, Form, [][]byte) {
	return func(sums []uint32, form Form, packets [][]byte) {
		for i := 0; i < len(packets); i++ {
			i += run(sums[i:], packets[i:], &shapes[form], &consts)
			if i < len(packets) {
				sums[i] = Checksum(form, packets[i])
			}
		}
	}
}

func fillConstants() {
	// key[d] is y^(64-8d) mod P. One step of the byte-wise CRC divides by y^8.
	var key [maxPacket + 1]uint64
	power := uint64(1)
	for range 64 {
		power <<= 1
		power ^= (power >> 32) * poly
	}
	for d := range key {
		key[d] = power
		power = power>>8 ^ uint64(crc32.IEEETable[byte(power)])
	}
	for s := range maxPacket {
		consts.keys[s%8][s/8] = key[maxPacket-s]
	}
	// The stored seal lies just past the end, where its weight is y^0.
	for i := range consts.sealKeys {
		consts.sealKeys[i] = key[sealedSize-8*i]
	}
	consts.lastKeys = [2]uint64{key[16], key[8]}
	consts.reduce = [2]uint64{inverse(poly), poly}
	for i := 16; i < 32; i++ {
		consts.keepLast[i] = 0xff
	}
	consts.thirds = [4]uint32{2, 6, 10, 14}
	consts.sealZero = crc32.ChecksumIEEE(make([]byte, sealedSize))

	for _, form := range []Form{V1, V2IPv4, V2IPv6} {
		var head [headSize]byte
		maskVariant(form, &head)
		copy(shapes[form].ones[:], head[:])
		binary.LittleEndian.PutUint32(shapes[form].start[:], ^uint32(afterPrefix))
	}
	shapes[V2IPv4].leadMask = 0x0f
	shapes[V2IPv4].lead = 5 // the words in a header without options
}

// inverse returns 1/p mod y^64.
func inverse(p uint64) uint64 {
	var quotient uint64
	rest := uint64(1)
	for bit := range 64 {
		if rest>>bit&1 == 1 {
			quotient |= 1 << bit
			rest ^= p << bit
		}
	}
	return quotient
}
