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
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.Env = append(os.Environ(), isolatedMark+"=1")
	// The child has a process group of its own, so Ctrl-C reaches it only once: from here, not from the terminal too.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("cannot make a network namespace (%w): run as root", err)
	}
	_ = cmd.Wait() // ProcessState has it
	return cmd.ProcessState.ExitCode(), nil
}
