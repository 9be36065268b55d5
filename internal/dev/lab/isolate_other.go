//go:build !linux

package lab

import (
	"context"
	"errors"
)

// Isolate fails here.
func Isolate(context.Context) (int, error) {
	return 0, errors.New("a veth pair needs Linux: use `bench loss` with the dma, memory or udp link")
}
