package icrc

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

var forms = []Form{V1, V2IPv4, V2IPv6}

// naive is the ICRC as the specification words it: copy, mask, CRC.
func naive(scratch []byte, form Form, packet []byte) uint32 {
	b := scratch[:0]
	b = append(b, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff)
	b = append(b, packet...)
	p := b[8:]
	ones := func(offsets ...int) {
		for _, i := range offsets {
			if i < len(p) {
				p[i] = 0xff
			}
		}
	}
	switch {
	case len(p) == 0:
	case form == V2IPv4:
		udp := max(20, 4*int(p[0]&15))
		ones(1, 8, 10, 11, udp+6, udp+7, udp+12)
	case form == V2IPv6:
		p[0] |= 15
		ones(1, 2, 3, 7, 46, 47, 52)
	default:
		p[0] |= 15
		ones(1, 2, 3, 7, 44)
	}
	return crc32.ChecksumIEEE(b)
}

func random(seed byte, n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func eachKernel(t *testing.T, test func(*testing.T, kernel)) {
	for _, k := range append(vectorKernels(), portable) {
		t.Run(k.name, func(t *testing.T) { test(t, k) })
	}
}

func TestChecksumsAtEveryLengthAndAlignment(t *testing.T) {
	const longest = 4300
	eachKernel(t, func(t *testing.T, k kernel) {
		scratch := make([]byte, longest+8)
		packets := make([][]byte, longest)
		sums := make([]uint32, longest)
		for align := range 64 {
			data := random(byte(align), longest+64)[align:]
			data[0] = 0x45
			before := bytes.Clone(data)
			for n := range packets {
				packets[n] = data[:n]
			}
			for _, form := range forms {
				k.checksums(sums, form, packets)
				for n, packet := range packets {
					want := naive(scratch, form, packet)
					if sums[n] != want {
						t.Fatalf("%v, %d bytes at +%d: got %08x, want %08x", form, n, align, sums[n], want)
					}
				}
			}
			if !bytes.Equal(data, before) {
				t.Fatal("the packets were changed")
			}
		}
	})
}

func TestIPv4OptionsMoveTheMasks(t *testing.T) {
	eachKernel(t, func(t *testing.T, k kernel) {
		var packets [][]byte
		for words := range byte(16) {
			packet := random(words, 200)
			packet[0] = 0x40 | words
			packets = append(packets, packet)
		}
		sums := make([]uint32, len(packets))
		k.checksums(sums, V2IPv4, packets)
		for words, packet := range packets {
			want := naive(nil, V2IPv4, packet)
			if sums[words] != want {
				t.Errorf("header of %d words: got %08x, want %08x", words, sums[words], want)
			}
		}
	})
}

func TestSealsAtEveryCountAndAlignment(t *testing.T) {
	eachKernel(t, func(t *testing.T, k kernel) {
		for align := range 64 {
			for count := range 19 {
				size := count * recordSize
				src := random(byte(count), size+64)[align:][:size]
				dst := make([]byte, size+1)
				read, copied := make([]uint32, count), make([]uint32, count)
				k.seals(read, nil, src)
				k.seals(copied, dst[:size], src)
				if !bytes.Equal(dst[:size], src) || dst[size] != 0 {
					t.Fatalf("%d records at +%d: wrong copy", count, align)
				}
				for i := range count {
					r := src[i*recordSize:]
					want := crc32.ChecksumIEEE(r[:124]) ^ binary.LittleEndian.Uint32(r[124:])
					if read[i] != want || copied[i] != want {
						t.Fatalf("record %d of %d at +%d: got %08x and %08x, want %08x", i, count, align, read[i], copied[i], want)
					}
				}
			}
		}
	})
}

// A read past either end of the input would fault on the guard pages.
func TestKernelsStayInsideTheirInput(t *testing.T) {
	page := os.Getpagesize()
	mem, err := unix.Mmap(-1, 0, 3*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(mem) })
	data := mem[page : 2*page]
	if err := unix.Mprotect(data, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	copy(data, bytes.Repeat([]byte{0x45}, page))
	eachKernel(t, func(t *testing.T, k kernel) {
		sums := make([]uint32, 5)
		for n := range 400 {
			k.checksums(sums[:2], V2IPv4, [][]byte{data[:n], data[page-n:]})
			if sums[0] != sums[1] {
				t.Fatalf("%d equal bytes gave %08x and %08x", n, sums[0], sums[1])
			}
		}
		k.seals(sums, make([]byte, 5*recordSize), data[page-5*recordSize:])
		if sums[0] != sums[4] {
			t.Fatalf("equal records gave %08x and %08x", sums[0], sums[4])
		}
	})
}

func TestPickPassesOverABrokenKernel(t *testing.T) {
	named := func(name string) kernel {
		k := portable
		k.name = name
		return k
	}
	wrongSum := named("wrong sum")
	wrongSum.checksums = func(sums []uint32, _ Form, packets [][]byte) { portable.checksums(sums, V1, packets) }
	wrongCopy := named("wrong copy")
	wrongCopy.seals = func(sums []uint32, _, src []byte) { portable.seals(sums, nil, src) }

	got := pick([]kernel{wrongSum, wrongCopy, named("sound")}).name
	if got != "sound" {
		t.Errorf("picked %q", got)
	}
	got = pick([]kernel{wrongSum}).name
	if got != "portable" {
		t.Errorf("picked %q", got)
	}
}

func TestTheFastestKernelIsInUse(t *testing.T) {
	want := append(vectorKernels(), portable)[0].name
	if Kernel() != want {
		t.Errorf("using %q: %q failed its self-test", Kernel(), want)
	}
}

func TestShortOutputPanics(t *testing.T) {
	for name, call := range map[string]func(){
		"Checksums": func() { Checksums(make([]uint32, 1, 8), V1, make([][]byte, 2)) },
		"Seals":     func() { Seals(make([]uint32, 2), make([]byte, 255, 512)) },
		"CopySeals": func() { CopySeals(make([]uint32, 2), make([]byte, 255, 512), make([]byte, 256)) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			call()
		})
	}
}

func BenchmarkICRC(b *testing.B) {
	const (
		batch  = 64
		stride = 256
		length = 184
	)
	data := random(1, batch*stride)
	packets := make([][]byte, batch)
	for i := range packets {
		packets[i] = data[i*stride+14:][:length]
		packets[i][0] = 0x45
	}
	sums := make([]uint32, batch)
	run := func(name string, f func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				f()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*batch), "ns/record")
		})
	}
	scratch := make([]byte, 256)
	run("frames/copy-mask-crc32", func() {
		for i, packet := range packets {
			p := scratch[8 : 8+copy(scratch[8:], packet)]
			binary.LittleEndian.PutUint64(scratch, ^uint64(0))
			p[1] = 0xff               // TOS
			p[8] = 0xff               // TTL
			p[10], p[11] = 0xff, 0xff // header checksum
			p[26], p[27] = 0xff, 0xff // UDP checksum
			p[32] = 0xff              // congestion bits
			sums[i] = crc32.ChecksumIEEE(scratch[:8+len(p)])
		}
	})
	for _, k := range append(vectorKernels(), portable) {
		run("frames/"+k.name, func() { k.checksums(sums, V2IPv4, packets) })
		run("seals/"+k.name, func() { k.seals(sums, nil, data[:batch*recordSize]) })
	}
}
