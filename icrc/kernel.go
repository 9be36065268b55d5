package icrc

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/klauspost/crc32"
)

// kernel is one implementation of the batch functions. Its callers have
// checked all lengths.
type kernel struct {
	name      string
	checksums func(sums []uint32, form Form, packets [][]byte)
	seals     func(sums []uint32, dst, src []byte) // copies unless dst is nil
}

var portable = kernel{
	name: "portable",
	checksums: func(sums []uint32, form Form, packets [][]byte) {
		for i, packet := range packets {
			sums[i] = Checksum(form, packet)
		}
	},
	seals: func(sums []uint32, dst, src []byte) {
		if dst != nil {
			copy(dst, src)
			src = dst
		}
		for i := range sums {
			record := src[i*recordSize:][:recordSize]
			sums[i] = crc32.ChecksumIEEE(record[:sealedSize]) ^ binary.LittleEndian.Uint32(record[sealedSize:])
		}
	},
}

var active = portable

func init() { active = pick(vectorKernels()) }

// pick returns the first candidate that passes the self-test.
func pick(candidates []kernel) kernel {
	for _, k := range candidates {
		if selfTest(k) {
			return k
		}
	}
	return portable
}

// selfTest compares k with the portable kernel on every form, on lengths that
// take each branch of the assembly, and on a batch of records with a remainder.
func selfTest(k kernel) bool {
	const records = 7
	data := make([]byte, records*recordSize)
	for i := range data {
		data[i] = byte(i*167 + i>>3)
	}
	data[1] = 0x45 // the packets start here, unaligned, as IPv4 without options
	var packets [][]byte
	for _, n := range []int{44, 64, 65, 127, 128, 184, 196, 204, 777} {
		packets = append(packets, data[1:1+n])
	}
	got := make([]uint32, len(packets))
	want := make([]uint32, len(packets))
	for _, form := range []Form{V1, V2IPv4, V2IPv6} {
		k.checksums(got, form, packets)
		portable.checksums(want, form, packets)
		if !slices.Equal(got, want) {
			return false
		}
	}
	copied := make([]byte, len(data))
	k.seals(got[:records], copied, data)
	portable.seals(want[:records], nil, data)
	return slices.Equal(got, want) && bytes.Equal(copied, data)
}
