package bench

import (
	"fmt"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/roce"
)

// sumRounds is how often a step sums each packet.
const sumRounds = 256

// sumStage times run, which sums the packets sumRounds times, and compares its sums with those of reference.
func sumStage(name string, packets [][]byte, reference func([]byte) uint32, run func(sums []uint32)) stage {
	want := make([]uint32, len(packets))
	for i, packet := range packets {
		want[i] = reference(packet)
	}
	sums := make([]uint32, len(packets))
	return stage{
		name:    name,
		size:    sumRounds * len(packets),
		prepare: func() { clear(sums) },
		step:    func() { run(sums) },
		check: func() error {
			for i, sum := range sums {
				if sum != want[i] {
					return fmt.Errorf("the sum of packet %d is %08x, not %08x", i, sum, want[i])
				}
			}
			return nil
		},
	}
}

// icrcStages returns ringtap's ICRC and the naive one. Each is the other's reference.
func icrcStages(packets [][]byte) []stage {
	scratch := make([]byte, frameRoom)
	ours := func(packet []byte) uint32 { return icrc.Checksum(roce.V2IPv4, packet) }
	naive := func(packet []byte) uint32 { return naiveICRC(scratch, packet) }
	return []stage{
		sumStage("icrc", packets, naive, func(sums []uint32) {
			for range sumRounds {
				icrc.Checksums(sums, roce.V2IPv4, packets)
			}
		}),
		sumStage("icrc-naive", packets, ours, func(sums []uint32) {
			for range sumRounds {
				for i, packet := range packets {
					sums[i] = naiveICRC(scratch, packet)
				}
			}
		}),
	}
}
