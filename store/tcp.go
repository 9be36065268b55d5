package store

import (
	"encoding/binary"
)

// TCPHeader is a TCP header (RFC 9293). Its getters rely on its first 20 bytes.
type TCPHeader []byte

// Seq returns the sequence number.
func (h TCPHeader) Seq() uint32 { return binary.BigEndian.Uint32(h[4:]) }

// Ack returns the acknowledgement number, whether or not the ACK flag is set.
func (h TCPHeader) Ack() uint32 { return binary.BigEndian.Uint32(h[8:]) }

// Flags returns the 12 bits after the data offset. FIN is the lowest.
func (h TCPHeader) Flags() uint16 { return binary.BigEndian.Uint16(h[12:]) & 0x0fff }

// Window returns the receive window, without its scale.
func (h TCPHeader) Window() uint16 { return binary.BigEndian.Uint16(h[14:]) }
