package field

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/store"
)

// This file reads the fields of the IP, TCP and ICMP headers for which a store.Record has no getter.

// TrafficClass returns IPv4's type of service or IPv6's traffic class: the DSCP, and then two bits of ECN.
func TrafficClass(r *store.Record) uint8 {
	start := binary.BigEndian.Uint16(r.IPHeader())
	if r.IsIPv6() {
		return uint8(start >> 4)
	}
	return uint8(start)
}

// HopLimit returns IPv4's TTL or IPv6's hop limit.
func HopLimit(r *store.Record) uint8 {
	if r.IsIPv6() {
		return r.IPHeader()[7]
	}
	return r.IPHeader()[8]
}

func ttl(r *store.Record) (uint64, bool)  { return uint64(HopLimit(r)), true }
func dscp(r *store.Record) (uint64, bool) { return uint64(TrafficClass(r) >> 2), true }
func ecn(r *store.Record) (uint64, bool)  { return uint64(TrafficClass(r) & 3), true }

func ipID(r *store.Record) (uint64, bool) {
	if r.IsIPv6() {
		return 0, false
	}
	return uint64(binary.BigEndian.Uint16(r.IPHeader()[4:])), true
}

// tcpDigest hashes a TCP header from its checksum on, for a segment that takes sequence numbers and has no IP id.
// Only by those bytes can SQL tell such a segment's retransmission from a copy. The others go without, to save room.
func tcpDigest(r *store.Record) (uint64, bool) {
	const synOrFIN, checksumAt = 0x03, 16
	id, _ := ipID(r)
	tcp := r.TCP()
	if id != 0 || tcp == nil {
		return 0, false
	}
	payload, _ := PayloadLength(r)
	if payload == 0 && tcp.Flags()&synOrFIN == 0 {
		return 0, false
	}
	return uint64(uint16(crc32.Checksum(tcp[checksumAt:], castagnoli))), true
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func icmpType(r *store.Record) (uint64, bool) { return icmpByte(r, 0) }
func icmpCode(r *store.Record) (uint64, bool) { return icmpByte(r, 1) }

func icmpByte(r *store.Record, offset int) (uint64, bool) {
	if r.Proto() != ipproto.ICMP && r.Proto() != ipproto.ICMPv6 {
		return 0, false
	}
	header := r.TransportHeader()
	if header == nil {
		return 0, false
	}
	return uint64(header[offset]), true
}
