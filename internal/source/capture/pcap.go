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

// startPcap reads the file header of a classic pcap.
func (r *Reader) startPcap() error {
	magic, _ := r.in.Peek(4)
	var order binary.ByteOrder
	for _, o := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(magic) == 4 && (o.Uint32(magic) == pcapMicroseconds || o.Uint32(magic) == pcapNanoseconds) {
			order = o
		}
	}
	if order == nil {
		return fmt.Errorf("%s is not a capture: name a pcap or pcapng file, gzipped or not (`editcap -F pcapng` converts others)", r.name)
	}
	header, err := r.more(24)
	if err != nil {
		return fmt.Errorf("%s is cut off in its pcap header: copy it again, whole", r.name)
	}
	tick := int64(1000)
	if order.Uint32(header) == pcapNanoseconds {
		tick = 1
	}
	const fcsPresent = 1 << 26 // then the top four bits count its 16-bit words
	field := order.Uint32(header[20:])
	l := link{kind: linkType(field)}
	if field&fcsPresent != 0 {
		l.fcs = int(field>>28) * 2
	}

	r.next = func(p *Packet) (link, error) {
		h, err := r.take(16)
		if err != nil {
			return l, err
		}
		captured, original := order.Uint32(h[8:]), order.Uint32(h[12:])
		if err := checkLengths(captured, original); err != nil {
			return l, err
		}
		*p = Packet{Length: int(original), Time: int64(order.Uint32(h))*1e9 + int64(order.Uint32(h[4:]))*tick}
		p.Data, err = r.more(int(captured))
		return l, err
	}
	return nil
}
