package demo

import (
	"slices"
	"testing"
)

func TestFrameSets(t *testing.T) {
	set, err := ParseFrameSet("9, 3-5,4 - 6,0,")
	var got []uint64
	for n := range uint64(20) {
		if set.has(n, 0) {
			got = append(got, n)
		}
	}
	if err != nil || !slices.Equal(got, []uint64{0, 3, 4, 5, 6, 9}) {
		t.Errorf("%v, %v", got, err)
	}
	for _, bad := range []string{"5-3", "-1", "x", "101%", "NaN%", "1%,5"} {
		_, err := ParseFrameSet(bad)
		if err == nil {
			t.Errorf("%q was taken", bad)
		}
	}
}

func FuzzFrameSet(f *testing.F) {
	f.Add("5,100-199,150-300")
	f.Fuzz(func(t *testing.T, text string) {
		set, err := ParseFrameSet(text)
		if err != nil {
			return
		}
		for i := 1; i < len(set.ranges); i++ {
			if set.ranges[i][0] <= set.ranges[i-1][1]+1 {
				t.Errorf("%v", set.ranges)
			}
		}
	})
}
