// Package robustness sends numbered packets through the built programs while it
// injects faults, and then has package judge check all that they say against the wire.
package robustness

import (
	"log"
	"os"
	"os/exec"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

var (
	// binDir has the programs. Set RINGTAP_BIN to try others, such as a release's or a build with -race.
	binDir = os.Getenv("RINGTAP_BIN")
	check  = testkit.Check
)

func TestMain(m *testing.M) {
	if binDir != "" {
		os.Exit(m.Run())
	}
	var err error
	binDir, err = os.MkdirTemp("", "ringtap-robustness-")
	if err != nil {
		log.Fatal(err)
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-o", binDir+"/", "./cmd/...")
	build.Dir = testkit.Root()
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	code := 1
	output, err := build.CombinedOutput()
	if err != nil {
		log.Printf("%v\n%s", err, output)
	} else {
		code = m.Run()
	}
	_ = os.RemoveAll(binDir)
	os.Exit(code)
}
