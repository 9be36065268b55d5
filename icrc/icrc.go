// Package icrc computes the RoCE invariant CRC (ICRC) and the CRC inside a
// ringtap record's seal, one at a time or in batches with vector instructions.
//
// The ICRC is zlib's CRC-32 over eight bytes of 0xFF and then the packet, from
// the first byte of its IP header or GRH to the last byte before the ICRC.
// Fields that a router may change read as ones. It is stored little-endian.
package icrc

import (
	"fmt"
	"sync"

	"github.com/klauspost/crc32"
)

// Form says which headers come before the base transport header (BTH).
type Form uint8

// The forms of RoCE.
const (
	V1     Form = iota + 1 // a GRH, straight after Ethernet
	V2IPv4                 // IPv4 and UDP
	V2IPv6                 // IPv6 and UDP
)

// String returns the form as users spell it: v1, v2 or v2-ipv6.
func (f Form) String() string {
	switch f {
	case V1:
		return "v1"
	case V2IPv4:
		return "v2"
	case V2IPv6:
		return "v2-ipv6"
	}
	return fmt.Sprintf("Form(%d)", uint8(f))
}

const (
	recordSize = 128
	sealedSize = 124 // the bytes of a record that its seal covers

	// headSize holds the last variant byte of any packet: the longest IPv4
	// header, UDP, and five bytes of BTH.
	headSize = 80

	// afterPrefix is the CRC of the eight bytes of 0xFF that precede a packet.
	afterPrefix = 0x2144df1c
)

// heads lends scratch space, because a buffer given to crc32 escapes to the heap.
var heads = sync.Pool{New: func() any { return new([headSize]byte) }}

// Checksum returns the ICRC of one packet, which runs from its IP header or
// GRH up to, and not including, the ICRC. The packet is not changed. It may
// have any length.
func Checksum(form Form, packet []byte) uint32 {
	head, _ := heads.Get().(*[headSize]byte)
	n := copy(head[:], packet)
	maskVariant(form, head)
	sum := crc32.Update(afterPrefix, crc32.IEEETable, head[:n])
	heads.Put(head)
	return crc32.Update(sum, crc32.IEEETable, packet[n:])
}

// maskVariant sets the fields that the ICRC reads as ones.
func maskVariant(form Form, head *[headSize]byte) {
	bth := 40 // so far, the end of the IP header or GRH
	if form == V2IPv4 {
		bth = max(int(head[0]&0x0f)*4, 20)
		head[1] = 0xff                  // TOS
		head[8] = 0xff                  // TTL
		head[10], head[11] = 0xff, 0xff // header checksum
	} else {
		head[0] |= 0x0f               // traffic class
		head[1] = 0xff                // traffic class, flow label
		head[2], head[3] = 0xff, 0xff // flow label
		head[7] = 0xff                // hop limit
	}
	if form != V1 {
		head[bth+6], head[bth+7] = 0xff, 0xff // UDP checksum
		bth += 8
	}
	head[bth+4] = 0xff // congestion bits
}

// Checksums sets sums[i] to Checksum(form, packets[i]). It copies and
// allocates nothing, and panics if sums is shorter than packets.
func Checksums(sums []uint32, form Form, packets [][]byte) {
	// The slice's third index makes it panic by the length of sums, whatever its capacity.
	active.checksums(sums[:len(packets):len(sums)], form, packets)
}

// Seals examines len(sums) records of 128 bytes. It sets sums[i] to the CRC-32
// of record i's first 124 bytes, XOR its last four read as little-endian.
//
// For a whole record that is the epoch of the stream that sealed it. For a
// record whose last four bytes hold the epoch, it is the seal to put there.
// Seals panics if records is too short.
func Seals(sums []uint32, records []byte) {
	active.seals(sums, nil, records[:len(sums)*recordSize:len(records)])
}

// CopySeals copies len(sums) records from src to dst and sets sums as Seals
// does for dst. Each byte of src is read once, so the sums describe the copy
// even while a NIC writes to src. It panics if either slice is too short.
func CopySeals(sums []uint32, dst, src []byte) {
	n := len(sums) * recordSize
	active.seals(sums, dst[:n:len(dst)], src[:n:len(src)])
}

// Kernel names the code behind the batch functions: "avx512-vpclmulqdq",
// "pclmulqdq" or "portable".
func Kernel() string { return active.name }
