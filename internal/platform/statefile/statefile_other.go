//go:build !linux

package statefile

import (
	"errors"
	"os"
)

func reserve(*os.File) {}

func swap(_, _ string) error { return errors.ErrUnsupported }
