//go:build !purego

package host

// Prefetch starts to load the first 256 bytes of each frame, so that their cache misses overlap.
//
//go:noescape
func Prefetch(frames [][]byte)

// StreamCopy copies src, a multiple of 64 bytes, to dst without reading dst into
// the cache. dst must be aligned to 16 bytes, and no shorter.
//
//go:noescape
func StreamCopy(dst, src []byte)
