//go:build !amd64 || purego

package host

import "crypto/subtle"

// Prefetch does nothing here.
func Prefetch([][]byte) {}

// StreamXOR writes through the cache here.
func StreamXOR(dst, src []byte, mask *[128]byte) {
	for at := 0; at < len(src); at += len(mask) {
		subtle.XORBytes(dst[at:], src[at:], mask[:])
	}
}

// PrefetchRange does nothing here.
func PrefetchRange([]byte) {}
