package lab

import (
	"os"

	"golang.org/x/sys/unix"
)

func enter(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // only read
	return unix.Setns(int(f.Fd()), unix.CLONE_NEWNET)
}
