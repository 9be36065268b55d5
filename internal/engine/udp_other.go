//go:build !linux

package engine

import "net"

// TuneUDP returns the largest buffer that the system would grant.
func TuneUDP(conn *net.UDPConn) (granted int) {
	for granted = udpBuffer; granted > 1<<16 && conn.SetReadBuffer(granted) != nil; {
		granted /= 2
	}
	return granted
}

func segmentSize(_ []byte, n int) int { return n }

func socketDrops(*net.UDPConn) (dropped uint64, ok bool) { return 0, false }
