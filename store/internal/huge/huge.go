// Package huge makes slices on huge pages, where the system has them. Going through megabytes
// of small pages costs about as much in address translation as in the bytes themselves.
package huge

import "unsafe"

const pageSize = 2 << 20

// Make returns n zero elements. A slice of less than a page is an ordinary one.
func Make[T byte | uint64](n int) []T {
	elementSize := int(unsafe.Sizeof(T(0)))
	if n*elementSize < pageSize {
		return make([]T, n)
	}
	all := make([]T, n+pageSize/elementSize)
	toPage := int(-uintptr(unsafe.Pointer(&all[0])) % pageSize)
	aligned := all[toPage/elementSize:][:n:n]
	advise(unsafe.Slice((*byte)(unsafe.Pointer(&aligned[0])), n*elementSize))
	return aligned
}
