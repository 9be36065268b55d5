package demo

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ringtap/ringtap/store"
)

// FrameSet chooses frames by their numbers, or a share of them at random.
type FrameSet struct {
	ranges []store.Range // in order, apart from each other
	share  float64
}

// ParseFrameSet reads a list such as 5,100-199, or a share such as 1%.
func ParseFrameSet(s string) (set FrameSet, err error) {
	if percent, ok := strings.CutSuffix(strings.TrimSpace(s), "%"); ok {
		if set.share, err = strconv.ParseFloat(strings.TrimSpace(percent), 64); err != nil || !(set.share >= 0 && set.share <= 100) {
			return set, fmt.Errorf("%q is not a share: use 0%% to 100%%", s)
		}
		set.share /= 100
		return set, nil
	}
	for item := range strings.SplitSeq(s, ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 63)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 63)
		if firstErr != nil || lastErr != nil || last < first {
			return set, fmt.Errorf("%q is not a frame number or a rising range: use a list such as 5,100-199, or a share such as 1%%", item)
		}
		set.ranges = append(set.ranges, store.Range{first, last})
	}
	slices.SortFunc(set.ranges, func(a, b store.Range) int { return cmp.Compare(a[0], b[0]) })
	joined := set.ranges[:0]
	for _, r := range set.ranges {
		if last := len(joined) - 1; last >= 0 && r[0] <= joined[last][1]+1 {
			joined[last][1] = max(joined[last][1], r[1])
		} else {
			joined = append(joined, r)
		}
	}
	set.ranges = joined
	return set, nil
}

func (s *FrameSet) empty() bool { return len(s.ranges) == 0 && s.share == 0 }

// has takes rising numbers, and forgets the ranges that they have passed.
func (s *FrameSet) has(n, seed uint64) bool {
	if s.share > 0 {
		return float64(mix(n, seed)>>11)/(1<<53) < s.share
	}
	for len(s.ranges) > 0 && s.ranges[0][1] < n {
		s.ranges = s.ranges[1:]
	}
	return len(s.ranges) > 0 && s.ranges[0][0] <= n
}

// mix is SplitMix64, so that a frame's fate depends on its number and the seed alone.
func mix(n, seed uint64) uint64 {
	z := (n + 1 + seed*0xd1342543de82ef95) * 0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Faults is what a link does to frames, which it counts from 0.
type Faults struct {
	Drop, Corrupt FrameSet
	Seed          uint64

	count uint64
	kept  [][]byte
}

// Apply returns the frames that get through. It flips one bit in the record of each that is to be corrupt.
func (f *Faults) Apply(frames [][]byte) [][]byte {
	if f.Drop.empty() && f.Corrupt.empty() {
		return frames
	}
	const icrcSize = 4
	f.kept = f.kept[:0]
	for _, frame := range frames {
		n := f.count
		if f.count++; f.Drop.has(n, 3*f.Seed) {
			continue
		}
		if f.Corrupt.has(n, 3*f.Seed+1) {
			bit := mix(n, 3*f.Seed+2) % (8 * store.RecordSize)
			frame[len(frame)-icrcSize-store.RecordSize+int(bit/8)] ^= 1 << (bit % 8)
		}
		f.kept = append(f.kept, frame)
	}
	return f.kept
}
