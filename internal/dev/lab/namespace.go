package lab

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
)

// Namespace is a network namespace of the lab's own, with loopback up. Its
// other interfaces are silent: they get no IPv6 address unless given one.
type Namespace struct{ name string }

// CheckNamespaces says why namespaces cannot be made here, or is nil.
func CheckNamespaces() error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("network namespaces need root, on Linux")
	}
	if _, err := exec.LookPath("ip"); err != nil {
		return errors.New("network namespaces need the ip command: install iproute2")
	}
	return nil
}

// NewNamespace makes a namespace.
func NewNamespace() (*Namespace, error) {
	if err := CheckNamespaces(); err != nil {
		return nil, err
	}
	n := &Namespace{name: "ringtap-" + strings.ToLower(rand.Text()[:8])}
	if err := run(exec.Command("ip", "netns", "add", n.name)); err != nil {
		return nil, err
	}
	if err := n.IP("link set lo up"); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func run(cmd *exec.Cmd) error {
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, strings.TrimSpace(string(output)))
	}
	return nil
}

// Command returns a command that runs inside. On a nil Namespace it runs outside any.
func (n *Namespace) Command(name string, args ...string) *exec.Cmd {
	if n == nil {
		return exec.Command(name, args...)
	}
	return exec.Command("ip", append([]string{"netns", "exec", n.name, name}, args...)...)
}

// Run runs a command inside, and returns its output as the error if it fails.
func (n *Namespace) Run(name string, args ...string) error { return run(n.Command(name, args...)) }

// IP runs ip commands inside, each written as it would follow "ip".
func (n *Namespace) IP(commands ...string) error {
	cmd := exec.Command("ip", "-netns", n.name, "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n"))
	return run(cmd)
}

// Veth joins an interface here to one in peer, which may be n itself.
func (n *Namespace) Veth(name string, peer *Namespace, peerName string, mtu int) error {
	up := func(n *Namespace, name string) error {
		return n.IP("link set "+name+" addrgenmode none", "link set "+name+" up")
	}
	add := fmt.Sprintf("link add %s mtu %d type veth peer name %s mtu %d netns %s", name, mtu, peerName, mtu, peer.name)
	if err := n.IP(add); err != nil {
		return err
	}
	return errors.Join(up(n, name), up(peer, peerName))
}

// Do runs job on a thread inside. Sockets that it opens stay inside; goroutines that it starts do not.
func (n *Namespace) Do(job func() error) error {
	if n == nil {
		return job()
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so that the thread ends with the goroutine
		err := enter("/run/netns/" + n.name)
		if err == nil {
			err = job()
		}
		result <- err
	}()
	return <-result
}

// Close removes the namespace and its interfaces.
func (n *Namespace) Close() error { return run(exec.Command("ip", "netns", "delete", n.name)) }
