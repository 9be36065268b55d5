package lab

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Kernel is one of Debian's kernels, installed or unpacked below Root.
type Kernel struct{ Root, Release string }

// FindKernel finds a kernel of a series such as 6.12: below $RINGTAP_KERNELS, where
// .ci/install unpacks them, or installed on this host.
func FindKernel(series string) (Kernel, error) {
	unpacked := cmp.Or(os.Getenv("RINGTAP_KERNELS"), "/var/cache/ringtap-ci/kernels")
	for _, root := range []string{unpacked, "/"} {
		images, _ := filepath.Glob(filepath.Join(root, "boot", "vmlinuz-"+series+".*[0-9]-amd64"))
		if len(images) == 0 {
			continue
		}
		last := filepath.Base(images[len(images)-1])
		return Kernel{Root: root, Release: strings.TrimPrefix(last, "vmlinuz-")}, nil
	}
	return Kernel{}, fmt.Errorf("Debian's Linux %s is not here: run .ci/install", series) //nolint:staticcheck // a name
}

func (k Kernel) hasModule(name string) bool {
	return exec.Command("modinfo", "--basedir", k.Root, "-k", k.Release, name).Run() == nil
}
