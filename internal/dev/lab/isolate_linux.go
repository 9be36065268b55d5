package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// Isolate runs this program again in a network namespace of its own, and returns
// its exit code. A user who is not root gets a user namespace too.
func Isolate(ctx context.Context) (int, error) {
	cmd := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdin, os.Stdout, os.Stderr, append(os.Environ(), isolatedMark+"=1")
	// In a group of its own it hears of Ctrl-C once, from here.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if a := cmd.SysProcAttr; os.Geteuid() != 0 {
		a.Cloneflags |= syscall.CLONE_NEWUSER
		a.UidMappings, a.GidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}, []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("cannot make a network namespace (%w): run as root", err)
	}
	_ = cmd.Wait() // ProcessState has it
	return cmd.ProcessState.ExitCode(), nil
}
