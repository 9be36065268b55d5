//go:build !purego

package host

// Prefetch starts to load the first 256 bytes of each frame, so that their cache misses overlap.
//
//go:noescape
func Prefetch(frames [][]byte)

// StreamXOR writes each 128 bytes of src, XOR mask, to dst without reading dst into
// the cache. dst must be aligned to 16 bytes, and no shorter.
//
//go:noescape
func StreamXOR(dst, src []byte, mask *[128]byte)

// PrefetchRange starts to load all of b.
//
//go:noescape
func PrefetchRange(b []byte)
