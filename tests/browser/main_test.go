// Package browser uses the console in Chromium, as a person would: with the mouse and the keyboard.
package browser

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
)

var (
	// binDir has the collector.
	binDir string
	check  = testkit.Check
)

func TestMain(m *testing.M) {
	os.Exit(testkit.RunWithPrograms(m, &binDir, "./cmd/collector"))
}

func collector(args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(binDir, "collector"), args...)
}

// start runs the collector until the test ends, and returns the URL of its console.
func start(t *testing.T, args ...string) (*lab.Process, string) {
	t.Helper()
	testkit.Need(t, testkit.Program(chromium))
	process, err := lab.Start(collector(args...))
	check(t, err)
	t.Cleanup(func() { process.Stop() })
	match, err := process.Await(`(http://127\.0\.0\.1:\d+/)`, time.Minute)
	check(t, err)
	return process, match[1]
}

func run(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	output, err := cmd.Output()
	failure, hasFailed := errors.AsType[*exec.ExitError](err)
	if hasFailed {
		t.Fatalf("%v: %v\n%s", cmd, err, failure.Stderr)
	}
	check(t, err)
	return output
}

// object is a row of a command's JSON. Its numbers are kept as they were written.
type object = map[string]any

// runLine runs a command line through a shell, with --json.
func runLine(t *testing.T, command string) []byte {
	t.Helper()
	shell := exec.Command("sh", "-c", command+" --json")
	shell.Env = append(os.Environ(), "PATH="+binDir)
	return run(t, shell)
}

// rowsOf returns one of the lists that a command line prints.
func rowsOf(t *testing.T, command, list string) (rows []object) {
	t.Helper()
	var answer map[string]json.RawMessage
	check(t, json.Unmarshal(runLine(t, command), &answer))
	decoder := json.NewDecoder(bytes.NewReader(answer[list]))
	decoder.UseNumber()
	check(t, decoder.Decode(&rows))
	return rows
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
