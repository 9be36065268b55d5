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
func ParseFrameSet(s string) (FrameSet, error) {
	number, isShare := strings.CutSuffix(strings.TrimSpace(s), "%")
	if isShare {
		percent, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		inRange := percent >= 0 && percent <= 100 // false for NaN too
		if err != nil || !inRange {
			return FrameSet{}, fmt.Errorf("%q is not a share: use 0%% to 100%%", s)
		}
		return FrameSet{share: percent / 100}, nil
	}

	var ranges []store.Range
	for item := range strings.SplitSeq(s, ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		r, err := parseRange(item)
		if err != nil {
			return FrameSet{}, err
		}
		ranges = append(ranges, r)
	}
	return FrameSet{ranges: joinRanges(ranges)}, nil
}

// parseRange reads one number, or two with a dash between them.
func parseRange(item string) (store.Range, error) {
	from, to, isRange := strings.Cut(item, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 63)
	last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 63)
	if firstErr != nil || lastErr != nil || last < first {
		const advice = "use a list such as 5,100-199, or a share such as 1%"
		return store.Range{}, fmt.Errorf("%q is not a frame number or a rising range: %s", item, advice)
	}
	return store.Range{first, last}, nil
}

// joinRanges sorts ranges, and makes one of those that overlap or touch.
func joinRanges(ranges []store.Range) (joined []store.Range) {
	slices.SortFunc(ranges, func(a, b store.Range) int { return cmp.Compare(a[0], b[0]) })
	for _, r := range ranges {
		last := len(joined) - 1
		if last >= 0 && r[0] <= joined[last][1]+1 {
			joined[last][1] = max(joined[last][1], r[1])
		} else {
			joined = append(joined, r)
		}
	}
	return joined
}

func (s *FrameSet) empty() bool { return len(s.ranges) == 0 && s.share == 0 }

// has reports whether frame n is in the set. Each call needs a higher n than the last, since it forgets the ranges below n.
func (s *FrameSet) has(n, seed uint64) bool {
	if s.share > 0 {
		draw := float64(mix(n, seed)>>11) / (1 << 53) // from 0 up to 1, in a float64's 53 bits
		return draw < s.share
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

	// Each of the three random choices has a seed of its own.
	dropSeed := 3 * f.Seed
	corruptSeed := dropSeed + 1
	bitSeed := dropSeed + 2

	f.kept = f.kept[:0]
	for _, frame := range frames {
		n := f.count
		f.count++
		if f.Drop.has(n, dropSeed) {
			continue
		}
		if f.Corrupt.has(n, corruptSeed) {
			bit := mix(n, bitSeed) % (8 * store.RecordSize)
			record := frame[len(frame)-icrcSize-store.RecordSize:]
			record[bit/8] ^= 1 << (bit % 8)
		}
		f.kept = append(f.kept, frame)
	}
	return f.kept
}
