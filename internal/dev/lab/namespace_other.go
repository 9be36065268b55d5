//go:build !linux

package lab

func enter(string) error { return CheckNamespaces() }
