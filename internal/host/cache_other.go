//go:build !amd64 || purego

package host

// Prefetch does nothing here.
func Prefetch([][]byte) {}

// StreamCopy is an ordinary copy here.
func StreamCopy(dst, src []byte) { copy(dst, src) }
