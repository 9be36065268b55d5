package column

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

// randomWords gives each byte of a word its own chance of being zero, and its own range.
func randomWords(random *rand.Rand, n int) []uint64 {
	words := make([]uint64, n)
	for k := range 8 {
		chance := []float64{0, 0, 0.01, 0.5, 1}[random.IntN(5)]
		values := []uint64{1, 3, 40, 255}[random.IntN(4)]
		for i := range words {
			if random.Float64() < chance {
				words[i] |= (1 + random.Uint64N(values)) << (8 * k)
			}
		}
	}
	return words
}

var lengths = []int{0, 1, 2, 23, 24, 31, 32, 33, 100, 1023, 1024, 5000, MaxLen - 1, MaxLen}

func TestWordsComeBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	p, u := new(Packer), new(Unpacker)
	for range 8 {
		for _, n := range lengths {
			words := randomWords(random, n)
			got := slices.Repeat([]uint64{1<<64 - 1}, n)
			u.Start(p.AppendWords(nil, words))
			u.Words(got)
			err := u.Finish()
			if err != nil || !slices.Equal(got, words) {
				t.Fatalf("%d words differ: %v", n, err)
			}
		}
	}
}

func TestTheAssemblySplitsAsThePortableCodeDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, n := range lengths {
		words := randomWords(random, n)
		present := maskOf(unionPortable(words))
		got, want := new(planes), new(planes)
		got.split(words, present)
		want.splitPortable(words, 0, present)
		if union(words) != unionPortable(words) || got.used != want.used || got.masks != want.masks {
			t.Fatalf("%d words: the planes have %v bytes, want %v", n, got.used, want.used)
		}
		for k, used := range want.used {
			if !bytes.Equal(got.bytes[k][:used], want.bytes[k][:used]) {
				t.Errorf("%d words: plane %d differs", n, k)
			}
		}
	}
}

func TestAColumnTakesLittleMoreThanItsEntropy(t *testing.T) {
	const n = 20_000
	random := rand.New(rand.NewPCG(5, 6))
	for _, bitsEach := range []int{0, 2, 5, 8} {
		column := make([]byte, n)
		for i := range column {
			column[i] = byte(random.IntN(1 << bitsEach))
		}
		size := len(new(Packer).AppendBytes(nil, column))
		if size > n*bitsEach/8+60 {
			t.Errorf("%d values of %d bits take %d bytes", n, bitsEach, size)
		}
	}
}

func TestAColumnThatIsCutShortOrRunsOnIsRefused(t *testing.T) {
	words := randomWords(rand.New(rand.NewPCG(7, 8)), 200)
	packed := new(Packer).AppendWords(nil, words)
	u := new(Unpacker)
	for size := range len(packed) + 2 {
		u.Start(append(packed, 0)[:size])
		u.Words(words)
		accepted := u.Finish() == nil
		if accepted != (size == len(packed)) {
			t.Fatalf("%d of %d bytes: accepted is %v", size, len(packed), accepted)
		}
	}
}

func FuzzWords(f *testing.F) {
	p, u := new(Packer), new(Unpacker)
	for _, n := range []uint16{5, 100, 1100} {
		f.Add(p.AppendWords(nil, randomWords(rand.New(rand.NewPCG(9, uint64(n))), int(n))), n)
	}
	f.Fuzz(func(t *testing.T, packed []byte, n uint16) {
		words := make([]uint64, n)
		u.Start(packed)
		u.Words(words)

		again := make([]uint64, n)
		u.Start(p.AppendWords(nil, words))
		u.Words(again)
		if u.Finish() != nil || !slices.Equal(again, words) {
			t.Errorf("%x came back as %x", words, again)
		}
	})
}
