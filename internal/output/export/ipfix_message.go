package export

import (
	"time"

	"github.com/ringtap/ringtap/internal/query"
)

// This file lays out IPFIX messages, as RFC 7011 says.

const templateIPv4, templateIPv6 = 256, 257

// element is an information element, by IANA's number.
type element struct{ id, size uint16 }

// addressElements are the source and destination address, with which each template starts.
var addressElements = map[uint16][]element{
	templateIPv4: {{8, 4}, {12, 4}},
	templateIPv6: {{27, 16}, {28, 16}},
}

// flowElements follow the addresses. RFC 7012 counts octets from the IP header,
// so the frames' bytes have an element of their own.
var flowElements = []struct {
	element
	value func(*query.Flow) uint64
}{
	{element{4, 1}, func(f *query.Flow) uint64 { return uint64(f.Proto) }},
	{element{7, 2}, func(f *query.Flow) uint64 { return uint64(f.SrcPort) }},
	{element{11, 2}, func(f *query.Flow) uint64 { return uint64(f.DstPort) }},
	{element{6, 2}, func(f *query.Flow) uint64 { return uint64(f.TCPFlags) }},
	{element{2, 8}, func(f *query.Flow) uint64 { return f.Packets }},
	{element{1, 8}, func(f *query.Flow) uint64 { return f.IPBytes }},
	{element{352, 8}, func(f *query.Flow) uint64 { return f.Bytes }},
	{element{152, 8}, func(f *query.Flow) uint64 { return uint64(f.First / 1e6) }},
	{element{153, 8}, func(f *query.Flow) uint64 { return uint64(f.Last / 1e6) }},
	{element{10, 4}, func(f *query.Flow) uint64 { return uint64(f.InPort) }},
	{element{14, 4}, func(f *query.Flow) uint64 { return uint64(f.OutPort) }},
}

// dataSet is flows of one template that wait for a message.
type dataSet struct {
	records []byte
	count   uint32
}

func (s *dataSet) add(f *query.Flow) {
	s.count++
	s.records = append(s.records, f.Src().AsSlice()...)
	s.records = append(s.records, f.Dst().AsSlice()...)
	for _, e := range flowElements {
		var value [8]byte
		be.PutUint64(value[:], e.value(f))
		s.records = append(s.records, value[8-e.size:]...)
	}
}

// full reports whether another flow might make the message too long for one datagram.
func (s *dataSet) full() bool {
	const (
		longestMessage = 1400
		headers        = 16 + 4 + 4 + 4*13 + 4 // of the message, the template set with its template, and the data set
		longestRecord  = 32 + 55
	)
	return headers+len(s.records)+longestRecord > longestMessage
}

// message returns the set with its template before it. sequence counts the domain's earlier flows.
func (s *dataSet) message(template uint16, domain, sequence uint32) []byte {
	const version, templateSetID = 10, 2
	b := appendWords(nil, version, 0) // the length comes last
	b = be.AppendUint32(b, uint32(time.Now().Unix()))
	b = be.AppendUint32(b, sequence)
	b = be.AppendUint32(b, domain)

	elements := uint16(2 + len(flowElements))
	b = appendWords(b, templateSetID, 8+4*elements, template, elements)
	for _, e := range addressElements[template] {
		b = appendWords(b, e.id, e.size)
	}
	for _, e := range flowElements {
		b = appendWords(b, e.id, e.size)
	}

	b = appendWords(b, template, uint16(4+len(s.records)))
	b = append(b, s.records...)
	be.PutUint16(b[2:], uint16(len(b)))
	return b
}

func appendWords(b []byte, words ...uint16) []byte {
	for _, word := range words {
		b = be.AppendUint16(b, word)
	}
	return b
}
