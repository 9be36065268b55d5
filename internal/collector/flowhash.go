package collector

import (
	"encoding/binary"
	"math/bits"

	"github.com/ringtap/ringtap/store"
)

// flowHash gives both directions of a flow one number, the same on every collector.
func flowHash(r *store.Record) uint64 {
	const a, b = 0x9e3779b97f4a7c15, 0xd6e8feb86659fd93
	mix := func(x, y uint64) uint64 { high, low := bits.Mul64(x^a, y^b); return high ^ low }
	sport, dport, hasPorts := r.Ports()
	if !hasPorts {
		sport, dport = 0, 0
	}
	end := func(addr [16]byte, port uint16) uint64 {
		return mix(mix(binary.BigEndian.Uint64(addr[:]), binary.BigEndian.Uint64(addr[8:])), uint64(port))
	}
	return mix(end(r.Src().As16(), sport)+end(r.Dst().As16(), dport), uint64(r.Proto()))
}
