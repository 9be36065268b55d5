// Package robustness sends numbered packets through the built programs while it
// injects faults, and then has package judge check all that they say against the wire.
package robustness

import (
	"os"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

var (
	// binDir has the programs.
	binDir string
	check  = testkit.Check
)

func TestMain(m *testing.M) {
	os.Exit(testkit.RunWithPrograms(m, &binDir, "./cmd/..."))
}
