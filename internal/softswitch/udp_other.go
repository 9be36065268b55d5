//go:build !linux

package softswitch

import (
	"net"
	"net/netip"
)

const canSegment = false

func fixHeaders(*net.UDPConn, bool) {}

func writeSegments(conn *net.UDPConn, data []byte, _ int, to netip.AddrPort) error {
	_, err := conn.WriteToUDPAddrPort(data, to)
	return err
}
