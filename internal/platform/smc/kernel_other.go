//go:build !linux

package smc

import "errors"

// Available says that SMC needs Linux.
func Available() error { return errors.New("SMC needs Linux") }

func replaceSocket(int, bool) error { return Available() }

func listSockets() (map[ends]socket, error) { return nil, Available() }

// EIDs fails here.
func EIDs() ([]string, error) { return nil, Available() }

// AddEID fails here.
func AddEID(string) error { return Available() }

// AddPnetID fails here.
func AddPnetID(string, string) error { return Available() }
