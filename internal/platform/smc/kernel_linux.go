package smc

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// The protocols of an AF_SMC socket: SMCPROTO_SMC and SMCPROTO_SMC6.
const (
	protocolIPv4 = 0
	protocolIPv6 = 1
)

func newSocket(ipv6 bool) (int, error) {
	protocol := protocolIPv4
	if ipv6 {
		protocol = protocolIPv6
	}
	fd, err := unix.Socket(unix.AF_SMC, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return 0, errors.New("this host's kernel has no SMC: " + ModuleRemedy)
	}
	return fd, nil
}

// Available says why this host has no SMC, or is nil.
func Available() error {
	fd, err := newSocket(false)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

func replaceSocket(fd int, ipv6 bool) error {
	own, err := newSocket(ipv6)
	if err != nil {
		return err
	}
	return errors.Join(unix.SetsockoptInt(own, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.Dup3(own, fd, unix.O_CLOEXEC), unix.Close(own))
}

func listSockets() (map[ends]socket, error) {
	const requestSize = 52
	req := nl.NewNetlinkRequest(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP)
	req.AddRawData(append([]byte{unix.AF_SMC}, make([]byte, requestSize-1)...))
	messages, err := req.Execute(unix.NETLINK_SOCK_DIAG, nl.SOCK_DIAG_BY_FAMILY)
	sockets := map[ends]socket{}
	for _, message := range messages {
		e, s, ok := parseSocket(message)
		if ok {
			sockets[e] = s
		}
	}
	return sockets, err
}

// From linux/smc.h.
const (
	family          = "SMC_GEN_NETLINK"
	commandDumpEIDs = 9
	commandAddEID   = 10
	attrEID         = 1

	pnetFamily       = "SMC_PNETID"
	commandAddPnetID = 2
	attrPnetID       = 1
	attrInterface    = 2
	attrDevice       = 3
)

func command(familyName string, command uint8, flags int, attrs map[int]string) ([][]byte, error) {
	f, err := netlink.GenlFamilyGet(familyName)
	if err != nil {
		return nil, errors.New("SMC is not loaded: " + ModuleRemedy)
	}
	req := nl.NewNetlinkRequest(int(f.ID), flags)
	req.AddRawData([]byte{command, 1, 0, 0})
	for kind, text := range attrs {
		req.AddRawData(nl.NewRtAttr(kind, nl.ZeroTerminated(text)).Serialize())
	}
	messages, err := req.Execute(unix.NETLINK_GENERIC, 0)
	switch {
	case errors.Is(err, unix.EEXIST):
		err = nil
	case errors.Is(err, unix.EPERM):
		err = errors.New("only root may change SMC's settings: run it with sudo")
	case err != nil:
		err = fmt.Errorf("the kernel refuses it (%w): see `dmesg`", err)
	}
	return messages, err
}

// EIDs returns this host's user EIDs. Two hosts use SMC-Rv2 if they share one.
func EIDs() (eids []string, err error) {
	messages, err := command(family, commandDumpEIDs, unix.NLM_F_DUMP, nil)
	for _, message := range messages {
		attrs, _ := nl.ParseRouteAttr(message[min(nl.SizeofGenlmsg, len(message)):])
		for _, attr := range attrs {
			eids = append(eids, strings.TrimRight(string(attr.Value), " \x00"))
		}
	}
	return eids, err
}

// AddEID adds an EID from ParseName, until the module is unloaded.
func AddEID(eid string) error {
	_, err := command(family, commandAddEID, unix.NLM_F_ACK, map[int]string{attrEID: fmt.Sprintf("%-32s", eid)})
	return err
}

// AddPnetID puts an RDMA device or an interface on a physical network. Devices on one form a link group.
func AddPnetID(id, device string) error {
	kind := attrInterface
	_, err := os.Stat("/sys/class/infiniband/" + device)
	if err == nil {
		kind = attrDevice
	}
	_, err = command(pnetFamily, commandAddPnetID, unix.NLM_F_ACK, map[int]string{attrPnetID: id, kind: device})
	return err
}
