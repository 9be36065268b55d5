//go:build !amd64 || purego

package icrc

func vectorKernels() []kernel { return nil }
