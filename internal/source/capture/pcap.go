package capture

import (
	"encoding/binary"
	"fmt"
)

// The magic numbers of classic pcap.
const (
	pcapMicroseconds = 0xa1b2c3d4
	pcapNanoseconds  = 0xa1b23c4d
)

// pcapOrder returns the byte order of a classic pcap that starts with magic, or nil if it is none.
func pcapOrder(magic []byte) binary.ByteOrder {
	if len(magic) < 4 {
		return nil
	}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		n := order.Uint32(magic)
		if n == pcapMicroseconds || n == pcapNanoseconds {
			return order
		}
	}
	return nil
}

// startPcap reads the file header of a classic pcap.
func (r *Reader) startPcap() error {
	magic, _ := r.in.Peek(4)
	order := pcapOrder(magic)
	if order == nil {
		return fmt.Errorf("%s is not a capture: name a pcap or pcapng file, gzipped or not (`editcap -F pcapng` converts others)", r.name)
	}
	header, err := r.more(24)
	if err != nil {
		return fmt.Errorf("%s is cut off in its pcap header: copy it again, whole", r.name)
	}
	tick := int64(1000) // ns
	if order.Uint32(header) == pcapNanoseconds {
		tick = 1
	}
	const fcsPresent = 1 << 26 // then the top four bits count its 16-bit words
	field := order.Uint32(header[20:])
	l := framing{kind: linkType(field)}
	if field&fcsPresent != 0 {
		l.fcs = int(field>>28) * 2
	}

	r.next = func(p *Packet) (framing, error) {
		h, err := r.take(16)
		if err != nil {
			return l, err
		}
		captured := order.Uint32(h[8:])
		original := order.Uint32(h[12:])
		if err := checkLengths(captured, original); err != nil {
			return l, err
		}
		seconds := int64(order.Uint32(h))
		ticks := int64(order.Uint32(h[4:]))
		*p = Packet{Length: int(original), Time: seconds*1e9 + ticks*tick}
		p.Data, err = r.more(int(captured))
		return l, err
	}
	return nil
}
