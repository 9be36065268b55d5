package lab

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a program that a lab started.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// Start starts a command, and keeps its standard error, and its standard output unless cmd.Stdout is set.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	cmd.Stderr = p
	if cmd.Stdout == nil {
		cmd.Stdout = p
	}
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // ProcessState has it
		close(p.exited)
	}()
	return p, nil
}

func (p *Process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(b)
}

// Output returns what the process has printed.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Await waits for the output to match a pattern, and returns the submatches.
func (p *Process) Await(pattern string, limit time.Duration) ([]string, error) {
	re := regexp.MustCompile(pattern)
	deadline := time.Now().Add(limit)
	ended := false
	for {
		match := re.FindStringSubmatch(p.Output())
		if match != nil {
			return match, nil
		}
		if ended || time.Now().After(deadline) {
			return nil, fmt.Errorf("%s did not print %q; it printed:\n%s", strings.Join(p.cmd.Args, " "), pattern, p.Output())
		}
		select {
		case <-p.exited:
			ended = true
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Signal sends a signal, if the process still runs.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill ends the process at once, and waits for that.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop asks the process to end, kills it if it has not after ten seconds, and returns how it ended.
func (p *Process) Stop() *os.ProcessState {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(10 * time.Second):
		p.Kill()
	}
	return p.cmd.ProcessState
}
