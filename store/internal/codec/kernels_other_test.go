//go:build !amd64 || purego

package codec

// WithoutAssembly runs f on the portable code, which is all that there is here.
func WithoutAssembly(f func()) { f() }
