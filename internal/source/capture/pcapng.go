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
	framing
	snapLength uint32
	perSecond  uint64
	offset     int64 // seconds
}

func (f *pcapng) packet(p *Packet) (framing, error) {
	for {
		kind, body, err := f.block()
		if err != nil {
			return framing{}, err
		}
		switch kind {
		case blockInterface:
			if err := f.addInterface(body); err != nil {
				return framing{}, err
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
		_, err = f.take(frame) // tells a clean end from a block that is cut off
		return 0, nil, err
	}
	if string(head[:4]) == pcapngMagic {
		if err := f.startSection(head[8:]); err != nil {
			return 0, nil, err
		}
	}

	kind = f.order.Uint32(head)
	size := f.order.Uint32(head[4:])
	parsed := kind == blockInterface || kind == blockEnhancedPacket || kind == blockObsoletePacket || kind == blockSimplePacket
	limit := uint32(maxSkippedBlock)
	if parsed {
		limit = maxParsedBlock
	}
	if size < frame || size%4 != 0 || size > limit {
		return 0, nil, fmt.Errorf("a block has the impossible length of %d bytes", size)
	}
	if !parsed {
		_, err = f.in.Discard(int(size))
		if errors.Is(err, io.EOF) {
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

// startSection takes a new section's byte order from its mark, and forgets the last section's interfaces.
func (f *pcapng) startSection(mark []byte) error {
	f.interfaces = f.interfaces[:0]
	switch {
	case binary.BigEndian.Uint32(mark) == byteOrderMagic:
		f.order = binary.BigEndian
	case binary.LittleEndian.Uint32(mark) == byteOrderMagic:
		f.order = binary.LittleEndian
	default:
		return errors.New("a pcapng section has no byte-order mark")
	}
	return nil
}

func (f *pcapng) addInterface(body []byte) error {
	if len(body) < 8 {
		return errShortBlock
	}
	if len(f.interfaces) == maxInterfaces {
		return fmt.Errorf("it has more than %d interfaces", maxInterfaces)
	}
	ifc := pcapngInterface{
		framing:    framing{kind: linkType(f.order.Uint16(body))},
		snapLength: f.order.Uint32(body[4:]),
		perSecond:  1e6,
	}
	for options := body[8:]; len(options) >= 4; {
		code := f.order.Uint16(options)
		size := int(f.order.Uint16(options[2:]))
		if code == 0 || size > len(options)-4 {
			break
		}
		value := options[4 : 4+size]
		padded := (size + 3) &^ 3
		options = options[4+padded:]
		switch {
		case code == optionResolution && size == 1:
			ifc.perSecond = ticksPerSecond(value[0])
			if ifc.perSecond == 0 {
				return fmt.Errorf("an interface has the impossible time resolution %#x", value[0])
			}
		case code == optionFCSLength && size == 1:
			// Writers disagree on whether this counts bits or bytes.
			ifc.fcs = int(value[0])
			if ifc.fcs >= 8 {
				ifc.fcs /= 8
			}
		case code == optionTimeOffset && size == 8:
			ifc.offset = int64(f.order.Uint64(value))
		}
	}
	f.interfaces = append(f.interfaces, ifc)
	return nil
}

// time turns a packet's timestamp into ns since the Unix epoch.
func (ifc *pcapngInterface) time(ticks uint64) int64 {
	seconds := int64(ticks/ifc.perSecond) + ifc.offset
	high, low := bits.Mul64(ticks%ifc.perSecond, 1e9)
	nanos, _ := bits.Div64(high, low, ifc.perSecond)
	return seconds*1e9 + int64(nanos)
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

func (f *pcapng) parsePacket(p *Packet, kind uint32, body []byte) (framing, error) {
	header := 20
	if kind == blockSimplePacket {
		header = 4
	}
	if len(body) < header {
		return framing{}, errShortBlock
	}

	index := 0 // a simple packet is on the first interface
	switch kind {
	case blockEnhancedPacket:
		index = int(min(f.order.Uint32(body), maxInterfaces))
	case blockObsoletePacket:
		index = int(f.order.Uint16(body))
	}
	if index >= len(f.interfaces) {
		return framing{}, fmt.Errorf("it is on interface %d, which the file does not describe", index)
	}
	ifc := &f.interfaces[index]

	original := f.order.Uint32(body[header-4:])
	captured := original
	if kind != blockSimplePacket {
		captured = f.order.Uint32(body[12:])
		ticks := uint64(f.order.Uint32(body[4:]))<<32 | uint64(f.order.Uint32(body[8:]))
		f.lastTime = ifc.time(ticks)
	} else if ifc.snapLength != 0 {
		captured = min(captured, ifc.snapLength)
	}
	if err := checkLengths(captured, original); err != nil {
		return framing{}, err
	}
	if int(captured) > len(body)-header {
		return framing{}, errShortBlock
	}
	*p = Packet{Data: body[header:][:captured], Length: int(original), Time: f.lastTime, Interface: index}
	return ifc.framing, nil
}
