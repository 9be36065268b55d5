// Package probe writes a host's records into a collector's ring, over any RDMA NIC.
package probe

import (
	"encoding/binary"
	"errors"
	"slices"
)

// magic starts the private data in both directions, and names its version.
var magic = [4]byte{'R', 'T', 'P', 1}

// Ticket is the private data of a probe's request: what OpenStream gave its controller.
// The collector lets in only a ticket of one of its open streams.
type Ticket struct {
	Epoch, QP, RKey, FirstPSN uint32
	VA                        uint64
}

// Grant is the private data of the answer. Record n goes to VA + (n mod Slots) * 128.
type Grant struct {
	VA, Slots uint64
	RKey      uint32
}

// Encode returns a Ticket or a Grant as private data.
func Encode[T Ticket | Grant](v T) []byte {
	b, _ := binary.Append(slices.Clone(magic[:]), binary.BigEndian, v) // never fails: both types have a fixed size
	return b
}

// Decode is the reverse of Encode. It passes over the zeros that RoCE adds.
func Decode[T Ticket | Grant](private []byte) (v T, err error) {
	if len(private) < len(magic)+binary.Size(v) || [4]byte(private) != magic {
		return v, errors.New("the other end is not ringtap, or not this version of it")
	}
	_, err = binary.Decode(private[len(magic):], binary.BigEndian, &v)
	return v, err
}
