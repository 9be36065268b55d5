package softswitch

import (
	"encoding/binary"
	"net"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/unix"
)

const canSegment = true

// fixHeaders makes the kernel send "don't fragment" and, with it, identification 0.
func fixHeaders(conn *net.UDPConn, ipv4 bool) {
	if !ipv4 {
		return
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO) // every kernel has it
	})
}

// writeSegments sends data as datagrams of size bytes each.
func writeSegments(conn *net.UDPConn, data []byte, size int, to netip.AddrPort) error {
	var control []byte
	var space struct {
		header unix.Cmsghdr
		size   [8]byte
	}
	if len(data) > size {
		space.header.Level = unix.SOL_UDP
		space.header.Type = unix.UDP_SEGMENT
		space.header.SetLen(unix.CmsgLen(2))
		binary.NativeEndian.PutUint16(space.size[:], uint16(size))
		control = unsafe.Slice((*byte)(unsafe.Pointer(&space)), unix.CmsgSpace(2))
	}
	_, _, err := conn.WriteMsgUDPAddrPort(data, control, to)
	return err
}
