package codec

import "math/bits"

// This file takes the packet's part of a record apart into key, form and fields, and puts it together again.

// row is a key or a form, as little-endian words of a record's bytes.
type row [8]uint64

// The words of a key. The first four are the 32 bytes from offAddresses.
const (
	keyPath  = 4 // the flags and protocol, the ingress port, the egress port, the VLAN tag (16 bits each)
	keyPorts = 5 // the ports (32 bits), the layout of the key (16), the switch (16)
	keyTail  = 6 // and the next: a tunnel, or RoCE's queue pair

	keyLayoutShift = 32
	keySwitchShift = 48

	keyOutPortLowShift = 40 // in keyPath
)

// The words of a form.
const (
	// formIP is the IP header's first eight bytes. Where its length or its id was, it has the layout and the checksums' modes.
	formIP = 0
	// formMisc is IPv4's TTL and protocol, how wrong its checksum is, the transport's offset and the top of the
	// queue depth, and how much longer the frame is than the IP length (16 bits each).
	formMisc = 1
	formBody = 2 // and the rest: the 48 bytes from offBody

	formLayoutShift = 32
	formModesMask   = 0xffff << formLayoutShift

	// Hosts that leave checksums to their NICs are captured with these.
	zeroIPChecksum        = 1 << 40
	zeroTransportChecksum = 1 << 41
	pseudoHeaderChecksum  = 1 << 42
)

// noPayload is the length field of a TCP segment without data.
const noPayload = 1

// chunk is where the words of some consecutive records start, in each column.
type chunk struct {
	delays, sequences, stamps, sizes []uint64
	frameLens                        []uint16
	flows, forms                     []uint32
}

func (c *columns) chunk(from, to int) chunk {
	return chunk{
		delays:    c.words[delays][from:to],
		sequences: c.words[sequences][from:to],
		stamps:    c.words[stamps][from:to],
		sizes:     c.words[sizes][from:to],
		frameLens: c.frameLens[from:to],
		flows:     c.flows[from:to],
		forms:     c.forms[from:to],
	}
}

// keyLayout returns the part of a layout's number that all records of a flow share.
func keyLayout(number uint8) uint8 { return number&^transportMask | min(number&transportMask, tcp) }

// stripPortable fills in the keys, the forms and the chunk's fields. It adds the checksums to the delays.
func stripPortable(records []byte, switchIndex uint16, keys, forms []row, c *chunk) {
	for i := range c.sizes {
		r := (*record)(records[i*recordSize:])
		number := layoutOf(r)
		l := &layouts[number%layoutCount]
		key, form := &keys[i], &forms[i]
		l.takeKey(key, r)
		key[keyPorts] |= uint64(keyLayout(number))<<keyLayoutShift | uint64(switchIndex)<<keySwitchShift
		for k, mask := range &l.formBody {
			form[formBody+k] = le.Uint64(r[offBody+8*k:]) & mask
		}

		ipLength := uint16(l.get(r, fieldLength))
		length := ipLength - l.lengthOverhead(r)
		window := uint16(l.get(r, fieldWindow)) - length&l.isUDP
		c.sequences[i] = l.get(r, fieldSeq) | l.get(r, fieldAck)<<32
		c.stamps[i] = l.get(r, fieldStamp) | l.get(r, fieldEcho)<<32
		c.sizes[i] = uint64(length) | l.get(r, fieldID)<<16 | uint64(window)<<32 | l.get(r, fieldFlags)<<48
		c.frameLens[i] = be.Uint16(r[offFrameLen:])

		modes, ipError := l.stripIPChecksum(r)
		mode, checksum := l.stripTransportChecksum(r, ipLength, length)
		c.delays[i] |= uint64(checksum) << 48
		form[formIP] = le.Uint64(r[offIP:])&l.formIP | uint64(number)<<formLayoutShift | modes | mode
		form[formMisc] = le.Uint64(r[offAddresses:])&l.formIPv4 | uint64(ipError)<<16 |
			uint64(le.Uint16(r[offL4Words:]))<<32 | uint64(c.frameLens[i]-ipLength)<<48
	}
}

// rebuildPortable is the reverse of stripPortable. It leaves the number, the time, the latency,
// the low bits of the queue depth and the seal zero. The keys and forms are the block's, by number.
func rebuildPortable(records []byte, keys, forms []row, c *chunk) {
	for i, size := range c.sizes {
		r := (*record)(records[i*recordSize:])
		form := &forms[c.forms[i]]
		l := &layouts[form[formIP]>>formLayoutShift%layoutCount]
		*r = record{}
		for k := range l.formBody {
			le.PutUint64(r[offBody+8*k:], form[formBody+k])
		}
		l.putKey(r, &keys[c.flows[i]])
		le.PutUint64(r[offIP:], form[formIP]&^formModesMask)
		le.PutUint16(r[offL4Words:], uint16(form[formMisc]>>32))

		length := uint16(size)
		ipLength := length + l.lengthOverhead(r)
		be.PutUint16(r[offFrameLen:], ipLength+uint16(form[formMisc]>>48))
		l.put32(r, fieldSeq, c.sequences[i])
		l.put32(r, fieldAck, c.sequences[i]>>32)
		l.put32(r, fieldStamp, c.stamps[i])
		l.put32(r, fieldEcho, c.stamps[i]>>32)
		l.put16(r, fieldLength, ipLength)
		l.put16(r, fieldID, uint16(size>>16))
		l.put16(r, fieldWindow, uint16(size>>32)+length&l.isUDP)
		r[l.fields[fieldFlags].at%recordSize] = byte(size >> 48)

		if l.isIPv4 != 0 {
			le.PutUint16(r[offAddresses:], uint16(form[formMisc]))
			if form[formIP]&zeroIPChecksum == 0 {
				le.PutUint16(r[offAddresses+2:], ipChecksum(r)+uint16(form[formMisc]>>16))
			}
		}
		checksum := l.rebuildTransportChecksum(r, ipLength, length, form[formIP], uint16(c.delays[i]>>48))
		l.put16(r, fieldChecksum, bits.ReverseBytes16(checksum))
	}
}

// get returns a field, or 0 if the layout lacks it.
func (l *layout) get(r *record, field int) uint64 {
	p := l.fields[field]
	return uint64(be.Uint32(r[min(p.at, offSeal):])) >> ((32 - 8*p.size) % 64)
}

func (l *layout) put32(r *record, field int, value uint64) {
	p := l.fields[field]
	if p.size != 0 {
		be.PutUint32(r[p.at:], uint32(value))
	}
}

func (l *layout) put16(r *record, field int, value uint16) {
	p := l.fields[field]
	if p.size != 0 {
		be.PutUint16(r[p.at:], value)
	}
}

func (l *layout) takeKey(key *row, r *record) {
	key[0] = le.Uint64(r[offAddresses:]) & l.keyStart
	key[1] = le.Uint64(r[offAddresses+8:])
	key[2] = le.Uint64(r[offAddresses+16:])
	key[3] = le.Uint64(r[offAddresses+24:])
	key[keyPath] = uint64(le.Uint16(r[offFlags:])) | uint64(le.Uint16(r[offInPort:]))<<16 | uint64(le.Uint32(r[offOutPort:]))<<32
	key[keyPorts] = le.Uint64(r[offTransport:]) & l.keyPorts
	tail := r[l.tailAt:][:16]
	key[keyTail] = le.Uint64(tail) & l.keyTail[0]
	key[keyTail+1] = le.Uint64(tail[8:]) & l.keyTail[1]
}

// putKey is the reverse of takeKey. It keeps what the record has from offBody on.
func (l *layout) putKey(r *record, key *row) {
	for k := range 4 {
		le.PutUint64(r[offAddresses+8*k:], key[k])
	}
	le.PutUint16(r[offFlags:], uint16(key[keyPath]))
	le.PutUint16(r[offInPort:], uint16(key[keyPath]>>16))
	le.PutUint32(r[offOutPort:], uint32(key[keyPath]>>32))
	le.PutUint32(r[offTransport:], uint32(key[keyPorts]))
	tail := r[l.tailAt:][:16]
	le.PutUint64(tail, le.Uint64(tail)|key[keyTail])
	le.PutUint64(tail[8:], le.Uint64(tail[8:])|key[keyTail+1])
}

// lengthOverhead returns how much more the IP header's length is than the length field.
func (l *layout) lengthOverhead(r *record) uint16 {
	tcpWords := uint16(r[offTransport+12]>>4) & l.isTCP
	return l.overhead + 4*(uint16(r[offL4Words])+tcpWords)
}
