package roce

import "encoding/binary"

// BTH is the base transport header. Its getters rely on its 12 bytes:
//
//	0 opcode | 1 solicited, migration, pad, version | 2 partition key
//	4 congestion bits | 5 destination QP | 8 acknowledge request | 9 PSN
type BTH []byte

// Opcode returns the transport and operation.
func (h BTH) Opcode() Opcode { return Opcode(h[0]) }

// Pad returns how many bytes follow the payload to fill its last word.
func (h BTH) Pad() int { return int(h[1] >> 4 & 3) }

// Version returns the transport header version, which is 0.
func (h BTH) Version() uint8 { return h[1] & 0x0f }

// PartitionKey returns the P_Key. The default one is 0xffff.
func (h BTH) PartitionKey() uint16 { return binary.BigEndian.Uint16(h[2:]) }

// DestQP returns the number of the queue pair that the packet is for.
func (h BTH) DestQP() uint32 { return binary.BigEndian.Uint32(h[4:]) & 0xffffff }

// AckRequest reports whether the sender asks for an acknowledgement.
func (h BTH) AckRequest() bool { return h[8]&0x80 != 0 }

// PSN returns the packet sequence number.
func (h BTH) PSN() PSN { return PSN(binary.BigEndian.Uint32(h[8:]) & psnMask) }

// RETH is the RDMA extended transport header. Its getters rely on its 16 bytes:
//
//	0 virtual address | 8 rkey | 12 length
type RETH []byte

// VA returns the virtual address to read or write.
func (h RETH) VA() uint64 { return binary.BigEndian.Uint64(h) }

// RKey returns the key to that memory.
func (h RETH) RKey() uint32 { return binary.BigEndian.Uint32(h[8:]) }

// Length returns the bytes in the whole operation.
func (h RETH) Length() uint32 { return binary.BigEndian.Uint32(h[12:]) }

// AETH is the acknowledge extended transport header. Its getters rely on its 4 bytes:
//
//	0 syndrome | 1 message sequence number
type AETH []byte

// Syndrome returns what the responder says of the request.
func (h AETH) Syndrome() Syndrome { return Syndrome(h[0]) }

// Syndrome is an acknowledgement, or the reason for a refusal.
type Syndrome uint8

// The syndromes that a ringtap responder sends.
const (
	Ack               Syndrome = 0x1f // with no credit count
	NAKSequence       Syndrome = 0x60
	NAKInvalidRequest Syndrome = 0x61
	NAKRemoteAccess   Syndrome = 0x62
)

// IsNAK reports whether s refuses a request, for good or as "receiver not ready".
func (s Syndrome) IsNAK() bool { return s&0x20 != 0 }
