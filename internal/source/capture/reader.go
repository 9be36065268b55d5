// Package capture reads packet capture files as Ethernet frames, and checks the
// RoCE traffic in them.
//
// pcapgo writes our captures, but does not read them: it finds an absurd packet
// length only by reading to the end of the file, where it looks like a capture
// that was cut off, and it drops the FCS length.
package capture

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/gzip"
)

// MaxPacket is the most captured bytes that one packet may have. It is Wireshark's limit too.
const MaxPacket = 256 << 10

// Packet is one packet of a capture.
type Packet struct {
	// Data is an Ethernet frame without its FCS. A packet of another link type
	// is given an Ethernet header. It is nil if the link type cannot carry IP or RoCE.
	Data []byte
	// Length is the frame's length on the wire, which is more than len(Data) if
	// a snap length cut it.
	Length int
	// Time is in ns since the Unix epoch.
	Time int64
	// Interface counts from 0 in the order of the file.
	Interface int
}

// Reader reads pcap or pcapng, gzipped or not, from a file or a pipe.
type Reader struct {
	name    string
	file    io.Closer
	in      *bufio.Reader
	next    func(*Packet) (framing, error)
	scratch []byte

	packets     uint64
	cutOff      bool
	foreign     uint64 // packets of a link type that is not understood
	foreignLink linkType
}

// Open opens a capture. The path "-" means standard input.
func Open(path string) (*Reader, error) {
	if path == "-" {
		return NewReader(os.Stdin, "standard input")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot open capture %s: %w; check its path and permissions", path, withoutPath(err))
	}
	r, err := NewReader(f, path)
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	r.file = f
	return r, nil
}

// withoutPath takes the path off a file error, for a message that names the file itself.
func withoutPath(err error) error {
	e, ok := errors.AsType[*fs.PathError](err)
	if ok {
		return e.Err
	}
	return err
}

// NewReader reads a capture from in. name is what errors call it.
func NewReader(in io.Reader, name string) (*Reader, error) {
	const bufferSize = 4 * MaxPacket
	r := &Reader{name: name, in: bufio.NewReaderSize(in, bufferSize)}
	magic, err := r.in.Peek(4)
	if bytes.HasPrefix(magic, []byte{0x1f, 0x8b}) {
		unzipped, gzipErr := gzip.NewReader(r.in)
		if gzipErr != nil {
			return nil, fmt.Errorf("%s is a damaged gzip file: copy it again", name)
		}
		r.in = bufio.NewReaderSize(unzipped, bufferSize)
		magic, err = r.in.Peek(4)
	}
	switch {
	case err != nil && !ended(err):
		return nil, fmt.Errorf("cannot read capture %s: %w; name a pcap or pcapng file", name, withoutPath(err))
	case len(magic) == 0:
		return nil, fmt.Errorf("%s is empty: name a pcap or pcapng file with packets in it", name)
	case string(magic) == pcapngMagic:
		r.next = (&pcapng{Reader: r}).packet
		return r, nil
	}
	if err := r.startPcap(); err != nil {
		return nil, err
	}
	return r, nil
}

func ended(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

// take returns the next n bytes, which are valid until the next read.
func (r *Reader) take(n int) ([]byte, error) {
	b, err := r.in.Peek(n)
	if err != nil {
		if errors.Is(err, io.EOF) && len(b) > 0 {
			err = io.ErrUnexpectedEOF
		}
		return nil, err
	}
	_, err = r.in.Discard(n)
	return b, err
}

// more is like take, in the middle of a packet or header, where the end of the file is never clean.
func (r *Reader) more(n int) ([]byte, error) {
	b, err := r.take(n)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return b, err
}

// Next reads a packet into p, whose Data is valid until the next call. It
// returns io.EOF after the last whole packet, and an error if there was none.
func (r *Reader) Next(p *Packet) error {
	l, err := r.next(p)
	switch {
	case err == nil:
		r.packets++
		r.toEthernet(p, l)
		return nil
	case !ended(err):
		return fmt.Errorf("%s is damaged at packet %d: %w; repair it with pcapfix, or capture again", r.name, r.packets+1, err)
	case r.packets == 0:
		return fmt.Errorf("%s holds no whole packet: name a capture with packets in it", r.name)
	case r.packets == r.foreign:
		const known = "Ethernet, Linux cooked (SLL, SLL2), loopback and raw IP"
		return fmt.Errorf("%s has link type %d: ringtap reads %s captures", r.name, r.foreignLink, known)
	}
	r.cutOff = r.cutOff || errors.Is(err, io.ErrUnexpectedEOF)
	return io.EOF
}

// Waiting reports whether Next would have to ask a file or pipe for more.
func (r *Reader) Waiting() bool { return r.in.Buffered() == 0 }

// Name returns what messages call the capture.
func (r *Reader) Name() string { return r.name }

// Warnings says what was wrong with the capture, as far as it has been read.
func (r *Reader) Warnings() (warnings []string) {
	if r.cutOff {
		warnings = append(warnings, fmt.Sprintf("%s is cut off in its last packet; the %d before it were read", r.name, r.packets))
	}
	if r.foreign > 0 {
		const format = "%s: passed over %d packets of link type %d, which ringtap does not read"
		warnings = append(warnings, fmt.Sprintf(format, r.name, r.foreign, r.foreignLink))
	}
	return warnings
}

// Close closes the file that Open opened.
func (r *Reader) Close() error {
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}

func checkLengths(captured, original uint32) error {
	const longest = 1 << 24 // above the largest that any offload makes
	if captured > MaxPacket || original > longest {
		return fmt.Errorf("its length is %d bytes, and no packet has more than %d", max(captured, original), MaxPacket)
	}
	return nil
}
