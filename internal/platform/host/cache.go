package host

// StreamCopy copies src to dst past the CPU's cache, where the CPU can. dst must start at a multiple of 16 bytes.
func StreamCopy(dst, src []byte) {
	var unchanged [128]byte
	whole := len(src) - len(src)%len(unchanged)
	StreamXOR(dst, src[:whole], &unchanged)
	copy(dst[whole:], src[whole:])
}
