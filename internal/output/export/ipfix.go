package export

import (
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/ringtap/ringtap/internal/platform/rpc"
	"github.com/ringtap/ringtap/internal/query"
)

const (
	ipfixMessage = 1400
	// ipfixPace keeps a receiver's socket from overflowing: UDP has no back-pressure.
	ipfixPace = time.Millisecond

	templateIPv4, templateIPv6 = 256, 257
)

// ipfixFields are the elements after the addresses, by IANA's numbers. RFC 7012
// counts octets from the IP header, so the frames' bytes have an element of their own.
var ipfixFields = []struct {
	id, size uint16
	value    func(*query.Flow) uint64
}{
	{4, 1, func(f *query.Flow) uint64 { return uint64(f.Proto) }},
	{7, 2, func(f *query.Flow) uint64 { return uint64(f.SrcPort) }},
	{11, 2, func(f *query.Flow) uint64 { return uint64(f.DstPort) }},
	{6, 2, func(f *query.Flow) uint64 { return uint64(f.TCPFlags) }},
	{2, 8, func(f *query.Flow) uint64 { return f.Packets }},
	{1, 8, func(f *query.Flow) uint64 { return f.IPBytes }},
	{352, 8, func(f *query.Flow) uint64 { return f.Bytes }},
	{152, 8, func(f *query.Flow) uint64 { return uint64(f.First / 1e6) }},
	{153, 8, func(f *query.Flow) uint64 { return uint64(f.Last / 1e6) }},
	{10, 4, func(f *query.Flow) uint64 { return uint64(f.InPort) }},
	{14, 4, func(f *query.Flow) uint64 { return uint64(f.OutPort) }},
}

// IPFIX sends flows over UDP as RFC 7011 says. Each switch is an observation
// domain, numbered from 1, and each message carries its own template.
type IPFIX struct {
	conn    net.Conn
	pending map[ipfixSet]*ipfixRecords
	domains map[string]uint32
	sent    map[uint32]uint32 // records, by domain
	next    time.Time
}

type ipfixSet struct {
	domain   uint32
	template uint16
}

type ipfixRecords struct {
	data  []byte
	count uint32
}

// DialIPFIX returns a sender, which must be closed.
func DialIPFIX(address string) (*IPFIX, error) {
	if err := rpc.CheckAddress(address); err != nil {
		return nil, err
	}
	conn, err := net.Dial("udp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot send IPFIX to %s: %w; correct the address", address, err)
	}
	return &IPFIX{conn: conn, pending: map[ipfixSet]*ipfixRecords{}, domains: map[string]uint32{}, sent: map[uint32]uint32{}}, nil
}

// Send adds a flow to a message, and sends that when it is full.
func (x *IPFIX) Send(f *query.Flow) error {
	const headers, longestRecord = 16 + 4 + 4 + 4*13 + 4, 32 + 55
	if x.domains[f.Switch] == 0 {
		x.domains[f.Switch] = uint32(len(x.domains) + 1)
	}
	set := ipfixSet{x.domains[f.Switch], templateIPv4}
	if f.Src().Is6() {
		set.template = templateIPv6
	}
	if x.pending[set] == nil {
		x.pending[set] = new(ipfixRecords)
	}
	r := x.pending[set]
	r.data, r.count = append(append(r.data, f.Src().AsSlice()...), f.Dst().AsSlice()...), r.count+1
	for _, field := range ipfixFields {
		r.data = append(r.data, be.AppendUint64(nil, field.value(f))[8-field.size:]...)
	}
	if headers+len(r.data)+longestRecord > ipfixMessage {
		return x.flush(set)
	}
	return nil
}

func (x *IPFIX) flush(set ipfixSet) error {
	const version, templateSet = 10, 2
	words := func(b []byte, values ...uint16) []byte {
		for _, v := range values {
			b = be.AppendUint16(b, v)
		}
		return b
	}
	r, fields := x.pending[set], uint16(2+len(ipfixFields))
	delete(x.pending, set)
	b := be.AppendUint32(be.AppendUint32(be.AppendUint32(words(nil, version, 0), uint32(time.Now().Unix())), x.sent[set.domain]), set.domain)
	b = words(b, templateSet, 8+4*fields, set.template, fields)
	b = words(b, map[uint16][]uint16{templateIPv4: {8, 4, 12, 4}, templateIPv6: {27, 16, 28, 16}}[set.template]...)
	for _, field := range ipfixFields {
		b = words(b, field.id, field.size)
	}
	b = append(words(b, set.template, uint16(4+len(r.data))), r.data...)
	be.PutUint16(b[2:], uint16(len(b)))
	time.Sleep(time.Until(x.next))
	x.sent[set.domain], x.next = x.sent[set.domain]+r.count, time.Now().Add(ipfixPace)
	_, err := x.conn.Write(b)
	return x.explain(err)
}

func (x *IPFIX) explain(err error) error {
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("nothing takes IPFIX at %v: start the flow collector, or correct the address", x.conn.RemoteAddr())
	}
	return err
}

// Close sends the rest, and waits a moment to hear of a port that is closed.
func (x *IPFIX) Close() (err error) {
	for set := range x.pending {
		if err == nil {
			err = x.flush(set)
		}
	}
	if _ = x.conn.SetReadDeadline(time.Now().Add(50 * time.Millisecond)); err == nil {
		if _, readErr := x.conn.Read(make([]byte, 1)); errors.Is(readErr, syscall.ECONNREFUSED) {
			err = x.explain(readErr)
		}
	}
	return errors.Join(err, x.conn.Close())
}
