package capture

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
)

const (
	pcapngMagic     = "\n\r\r\n"
	byteOrderMagic  = 0x1a2b3c4d
	maxInterfaces   = 1 << 16
	maxParsedBlock  = 2 * MaxPacket // a packet and its options
	maxSkippedBlock = 128 << 20

	blockInterface      = 1
	blockObsoletePacket = 2
	blockSimplePacket   = 3
	blockEnhancedPacket = 6

	optionResolution = 9
	optionFCSLength  = 13
	optionTimeOffset = 14
)

var errShortBlock = errors.New("a block is shorter than its content")

// pcapng is the state of a pcapng file's current section.
type pcapng struct {
	*Reader
	order      binary.ByteOrder
	interfaces []pcapngInterface
	lastTime   int64 // for simple packets, which have none
}

type pcapngInterface struct {
	link
	snapLength uint32
	perSecond  uint64
	offset     int64 // seconds
}

func (f *pcapng) packet(p *Packet) (link, error) {
	for {
		kind, body, err := f.block()
		if err != nil {
			return link{}, err
		}
		switch kind {
		case blockInterface:
			if err := f.addInterface(body); err != nil {
				return link{}, err
			}
		case blockEnhancedPacket, blockObsoletePacket, blockSimplePacket:
			return f.parsePacket(p, kind, body)
		}
	}
}

// block reads a block, and returns its body if it is of a kind that matters here.
func (f *pcapng) block() (kind uint32, body []byte, err error) {
	const frame = 12 // the type, and the length at both ends
	head, err := f.in.Peek(frame)
	if err != nil {
		_, err = f.take(frame)
		return 0, nil, err
	}
	if string(head[:4]) == pcapngMagic {
		f.order, f.interfaces = binary.LittleEndian, f.interfaces[:0]
		if binary.BigEndian.Uint32(head[8:]) == byteOrderMagic {
			f.order = binary.BigEndian
		} else if f.order.Uint32(head[8:]) != byteOrderMagic {
			return 0, nil, errors.New("a pcapng section has no byte-order mark")
		}
	}
	kind, size := f.order.Uint32(head), f.order.Uint32(head[4:])
	parsed := kind == blockInterface || kind == blockEnhancedPacket || kind == blockObsoletePacket || kind == blockSimplePacket
	if size < frame || size%4 != 0 || size > maxSkippedBlock || parsed && size > maxParsedBlock {
		return 0, nil, fmt.Errorf("a block has the impossible length of %d bytes", size)
	}
	if !parsed {
		if _, err = f.in.Discard(int(size)); errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return kind, nil, err
	}
	whole, err := f.more(int(size))
	if err != nil {
		return 0, nil, err
	}
	if f.order.Uint32(whole[size-4:]) != size {
		return 0, nil, errors.New("a block's two lengths differ")
	}
	return kind, whole[8 : size-4], nil
}

func (f *pcapng) addInterface(body []byte) error {
	if len(body) < 8 {
		return errShortBlock
	}
	if len(f.interfaces) == maxInterfaces {
		return fmt.Errorf("it has more than %d interfaces", maxInterfaces)
	}
	ifc := pcapngInterface{link: link{kind: linkType(f.order.Uint16(body))}, snapLength: f.order.Uint32(body[4:]), perSecond: 1e6}
	for options := body[8:]; len(options) >= 4; {
		code, size := f.order.Uint16(options), int(f.order.Uint16(options[2:]))
		if code == 0 || size > len(options)-4 {
			break
		}
		value := options[4 : 4+size]
		options = options[4+(size+3)&^3:]
		switch {
		case code == optionResolution && size == 1:
			if ifc.perSecond = ticksPerSecond(value[0]); ifc.perSecond == 0 {
				return fmt.Errorf("an interface has the impossible time resolution %#x", value[0])
			}
		case code == optionFCSLength && size == 1:
			// Writers disagree on whether this counts bits or bytes.
			if ifc.fcs = int(value[0]); ifc.fcs >= 8 {
				ifc.fcs /= 8
			}
		case code == optionTimeOffset && size == 8:
			ifc.offset = int64(f.order.Uint64(value))
		}
	}
	f.interfaces = append(f.interfaces, ifc)
	return nil
}

// ticksPerSecond reads a time resolution, a negative power of ten or of two. It returns 0 if that is too fine.
func ticksPerSecond(resolution byte) uint64 {
	const binaryBit = 0x80
	if resolution&binaryBit != 0 {
		return 1 << (resolution &^ binaryBit)
	}
	if resolution > 19 {
		return 0
	}
	ticks := uint64(1)
	for range resolution {
		ticks *= 10
	}
	return ticks
}

func (f *pcapng) parsePacket(p *Packet, kind uint32, body []byte) (link, error) {
	header, index := 20, 0
	if kind == blockSimplePacket {
		header = 4
	}
	if len(body) < header {
		return link{}, errShortBlock
	}
	switch kind {
	case blockEnhancedPacket:
		index = int(min(f.order.Uint32(body), maxInterfaces))
	case blockObsoletePacket:
		index = int(f.order.Uint16(body))
	}
	if index >= len(f.interfaces) {
		return link{}, fmt.Errorf("it is on interface %d, which the file does not describe", index)
	}
	ifc := &f.interfaces[index]
	original := f.order.Uint32(body[header-4:])
	captured := original
	if kind != blockSimplePacket {
		captured = f.order.Uint32(body[12:])
		ticks := uint64(f.order.Uint32(body[4:]))<<32 | uint64(f.order.Uint32(body[8:]))
		high, low := bits.Mul64(ticks%ifc.perSecond, 1e9)
		nanos, _ := bits.Div64(high, low, ifc.perSecond)
		f.lastTime = (int64(ticks/ifc.perSecond)+ifc.offset)*1e9 + int64(nanos)
	} else if ifc.snapLength != 0 {
		captured = min(captured, ifc.snapLength)
	}
	if err := checkLengths(captured, original); err != nil {
		return link{}, err
	}
	if int(captured) > len(body)-header {
		return link{}, errShortBlock
	}
	*p = Packet{Data: body[header:][:captured], Length: int(original), Time: f.lastTime, Interface: index}
	return ifc.link, nil
}
