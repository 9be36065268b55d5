package testkit

import (
	"log"
	"os"
	"os/exec"
	"testing"
)

// RunWithPrograms builds the programs of some packages, sets binDir to where they are, and runs the tests. It returns their
// exit code. If RINGTAP_BIN names a directory, its programs are tried instead, such as a release's or a build with -race.
func RunWithPrograms(m *testing.M, binDir *string, packages ...string) int {
	*binDir = os.Getenv("RINGTAP_BIN")
	if *binDir != "" {
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "ringtap-tests-")
	if err != nil {
		log.Print(err)
		return 1
	}
	defer func() { _ = os.RemoveAll(dir) }()

	build := exec.Command("go", append([]string{"build", "-buildvcs=false", "-o", dir + "/"}, packages...)...)
	build.Dir = Root()
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, err := build.CombinedOutput()
	if err != nil {
		log.Printf("%v\n%s", err, output)
		return 1
	}
	*binDir = dir
	return m.Run()
}
