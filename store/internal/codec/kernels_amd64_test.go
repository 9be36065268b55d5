//go:build !purego

package codec

import (
	"testing"
	"unsafe"
)

// WithoutAssembly runs f on the portable code.
func WithoutAssembly(f func()) {
	defer func(was bool) { useAssembly = was }(useAssembly)
	useAssembly = false
	f()
}

func TestTypesHaveTheSizesThatTheAssemblyShiftsBy(t *testing.T) {
	got := [...]uintptr{unsafe.Sizeof(vectorLayout{}), unsafe.Sizeof(flowState{}), unsafe.Sizeof(row{}), unsafe.Sizeof(counter{})}
	want := [...]uintptr{1 << vectorLayoutShift, 64, 64, 32}
	if got != want {
		t.Errorf("the sizes are %v, want %v", got, want)
	}
}
