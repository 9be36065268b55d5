// Package testkit is what tests of several packages share.
package testkit

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// Need skips a test that cannot run for the reason given, if there is one. In CI it fails instead.
func Need(t testing.TB, reason error) {
	t.Helper()
	if reason != nil && os.Getenv("RINGTAP_CI") != "" {
		t.Fatalf("CI must be able to run this test: %v", reason)
	}
	Want(t, reason)
}

// Want is Need for what even CI may lack: p4c, BMv2, the public captures and git's history.
func Want(t testing.TB, reason error) {
	t.Helper()
	if reason != nil {
		t.Skip(reason)
	}
}

// Minutes says that go test's default timeout has no room for a test that takes
// minutes, or is nil. A test that -run has chosen always has room.
func Minutes() error {
	const usual = 10 * time.Minute
	timeout, _ := time.ParseDuration(flag.Lookup("test.timeout").Value.String())
	if timeout > 0 && timeout <= usual && flag.Lookup("test.run").Value.String() == "" {
		return errors.New("it takes minutes: give -timeout 25m, or choose it with -run")
	}
	return nil
}

// Program says that a program is not on PATH, or is nil.
func Program(name string) error {
	if _, err := exec.LookPath(name); err != nil {
		return fmt.Errorf("%s is not on PATH", name)
	}
	return nil
}

// Root returns a path below the root of the repository.
func Root(path ...string) string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(append([]string{filepath.Dir(file), "..", "..", ".."}, path...)...)
}

// PublicCaptures returns the public captures, which lie beside the repository, or skips the test.
func PublicCaptures(t testing.TB) []string {
	t.Helper()
	dir := Root("..", "shared", "captures", "public")
	paths, _ := filepath.Glob(filepath.Join(dir, "*.pcap*"))
	if len(paths) == 0 {
		t.Skipf("there are no public captures in %s", dir)
	}
	return paths
}

// Check ends the test if there is an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until check returns nil. The limit is for a machine under load, not a measure of speed.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// Says fails the test unless err's text has all the parts.
func Says(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want an error that says %q, got: %v", part, err)
		}
	}
}

// WriteFile writes a file in a directory of the test's own, and returns its path.
func WriteFile[T string | []byte](t testing.TB, name string, content T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Tshark returns the first value of some fields in each packet of a capture
// that passes a display filter. Fragments are left apart, as a switch sees them.
func Tshark(t testing.TB, path, filter string, fields ...string) (packets []map[string]string) {
	t.Helper()
	Need(t, Program("tshark"))
	args := []string{"-n", "-r", path, "-Y", filter, "-T", "fields", "-E", "occurrence=f", "-o", "ip.defragment:FALSE", "-o", "ipv6.defragment:FALSE"}
	for _, field := range fields {
		args = append(args, "-e", field)
	}
	output, err := exec.Command("tshark", args...).Output()
	if err != nil {
		t.Fatalf("tshark %s: %v", strings.Join(args, " "), err)
	}
	for line := range strings.Lines(string(output)) {
		packet := map[string]string{}
		for i, value := range strings.Split(strings.TrimSuffix(line, "\n"), "\t") {
			packet[fields[i]] = value
		}
		packets = append(packets, packet)
	}
	return packets
}
