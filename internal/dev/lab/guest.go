package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// GuestOptions describes a Guest.
type GuestOptions struct {
	Kernel Kernel
	// Number tells the guests of one namespace apart. It counts from 1.
	Number int
	// Remote is the built command of internal/dev/lab/remote. It and Programs go into the guest's PATH.
	Remote   string
	Programs []string
	// Models names QEMU's model of each NIC from eth1 on. That of ethN is joined to the tap Guest.Tap(N).
	Models []string
}

// Guest is Debian's kernel with Soft-RoCE, under QEMU's software emulation. Its
// eth0 leads to the namespace, /tmp is tmpfs, and /disk is ext4.
type Guest struct {
	opts GuestOptions
	ns   *Namespace
	qemu *Process
}

// CheckGuests says why guests cannot be run here, or is nil.
func CheckGuests() error {
	if runtime.GOARCH != "amd64" {
		return errors.New("a guest is made of this host's programs, which must be for amd64")
	}
	for _, program := range append([]string{"qemu-system-x86_64", "cpio", "modprobe", "xz", "mkfs.ext4"}, guestPrograms...) {
		_, err := exec.LookPath(program)
		if err != nil {
			return fmt.Errorf("a guest needs %s: run .ci/install", program)
		}
	}
	return CheckNamespaces()
}

// StartGuest boots a guest in a namespace, with its files in dir.
func StartGuest(ns *Namespace, dir string, opts GuestOptions) (*Guest, error) {
	g := &Guest{opts: opts, ns: ns}
	initramfs := filepath.Join(dir, "initramfs")
	if err := writeInitramfs(initramfs, opts.Kernel, append([]string{opts.Remote}, opts.Programs...)); err != nil {
		return nil, err
	}
	disk := filepath.Join(dir, "disk")
	if err := run(exec.Command("mkfs.ext4", "-q", disk, "256M")); err != nil {
		return nil, err
	}
	if err := g.addTaps(); err != nil {
		return nil, err
	}
	var err error
	g.qemu, err = Start(ns.Command("qemu-system-x86_64", g.qemuArgs(initramfs, disk)...))
	if err != nil {
		return nil, err
	}
	_, err = g.qemu.Await("the guest is ready", 5*time.Minute)
	if err != nil {
		g.Close()
		return nil, err
	}
	return g, os.Remove(initramfs)
}

// nicModels returns QEMU's model of each NIC, from eth0 on.
func (g *Guest) nicModels() []string { return append([]string{"virtio-net-pci"}, g.opts.Models...) }

// addTaps makes the namespace's end of each NIC.
func (g *Guest) addTaps() error {
	var commands []string
	for i := range g.nicModels() {
		tap := g.Tap(i)
		commands = append(commands,
			"tuntap add mode tap "+tap,
			"link set "+tap+" addrgenmode none txqueuelen 30000", // holds the frames that come while the emulator is not running
			"link set "+tap+" up",
		)
	}
	commands = append(commands, fmt.Sprintf("address add 198.18.%d.1/24 dev %s", g.opts.Number, g.Tap(0)))
	return g.ns.IP(commands...)
}

func (g *Guest) qemuArgs(initramfs, disk string) []string {
	const kernelOptions = "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check cryptomgr.notests"
	args := []string{
		"-accel", "tcg", "-cpu", "Westmere", "-m", "1024", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", filepath.Join(g.opts.Kernel.Root, "boot", "vmlinuz-"+g.opts.Kernel.Release),
		"-initrd", initramfs,
		"-append", fmt.Sprintf("%s address=%s/24 listen=%s", kernelOptions, g.Addr(), g.remoteAddress()),
		"-drive", "if=virtio,format=raw,cache=unsafe,file=" + strings.ReplaceAll(disk, ",", ",,"),
	}
	for i, model := range g.nicModels() {
		args = append(args,
			"-netdev", fmt.Sprintf("tap,id=n%d,ifname=%s,script=no,downscript=no", i, g.Tap(i)),
			"-device", fmt.Sprintf("%s,netdev=n%d,romfile=,mac=02:00:00:00:%02x:%02x", model, i, 0x10+g.opts.Number, i),
		)
	}
	return args
}

// Addr returns the address of the guest's eth0.
func (g *Guest) Addr() string { return fmt.Sprintf("198.18.%d.2", g.opts.Number) }

func (g *Guest) remoteAddress() string { return g.Addr() + ":7000" }

// Tap returns the namespace's interface that is joined to the guest's ethN.
func (g *Guest) Tap(n int) string { return fmt.Sprintf("guest%d-%d", g.opts.Number, n) }

// Command returns a command that runs a program of the guest's PATH inside.
func (g *Guest) Command(name string, args ...string) *exec.Cmd {
	return g.ns.Command(g.opts.Remote, append([]string{"run", g.remoteAddress(), name}, args...)...)
}

// Console returns what the guest's kernel has printed.
func (g *Guest) Console() string { return g.qemu.Output() }

// Close turns the guest off.
func (g *Guest) Close() { g.qemu.Kill() }
