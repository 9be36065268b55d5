package testkit

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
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

// Minutes returns a reason to skip a test that takes minutes, or nil. Such a test
// runs if -run is given, or a timeout longer than go test's default.
func Minutes() error {
	const usual = 10 * time.Minute
	timeout, _ := time.ParseDuration(flag.Lookup("test.timeout").Value.String())
	short := timeout > 0 && timeout <= usual
	chosen := flag.Lookup("test.run").Value.String() != ""
	if short && !chosen {
		return errors.New("it takes minutes: give -timeout 25m, or choose it with -run")
	}
	return nil
}

// Program returns an error if a program is not on PATH.
func Program(name string) error {
	if _, err := exec.LookPath(name); err != nil {
		return fmt.Errorf("%s is not on PATH", name)
	}
	return nil
}
