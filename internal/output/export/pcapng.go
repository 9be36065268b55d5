// Package export writes records and flows in the formats of other tools.
package export

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/store"
)

var be = binary.BigEndian

// Pcapng writes a source's records as packets that a snap length has cut after their headers.
// Each ingress port of each switch is an interface.
func Pcapng(ctx context.Context, s query.Source, out io.Writer) (*query.Coverage, error) {
	type port struct {
		switchName string
		number     uint16
	}
	var w *pcapgo.NgWriter
	interfaces := map[port]int{}
	add := func(name string) (id int, err error) {
		ifc := pcapgo.NgInterface{Name: name, LinkType: layers.LinkTypeEthernet, TimestampResolution: 9}
		if w != nil {
			return w.AddInterface(ifc)
		}
		w, err = pcapgo.NewNgWriterInterface(out, ifc, pcapgo.NgWriterOptions{SectionInfo: pcapgo.NgSectionInfo{
			Application: "ringtap", Comment: "Headers only. MAC addresses, IPv4 options and IPv6 extension headers are stand-ins.",
		}})
		return 0, err
	}
	var frame []byte
	c, err := s.Each(ctx, func(b *store.Batch) (err error) {
		for i := 0; i < b.Len() && err == nil; i++ {
			r := b.Record(i)
			id, known := interfaces[port{b.Switch, r.InPort()}]
			if !known {
				if id, err = add(fmt.Sprintf("%s port %d", b.Switch, r.InPort())); err != nil {
					return err
				}
				interfaces[port{b.Switch, r.InPort()}] = id
			}
			frame = appendFrame(frame[:0], r)
			err = w.WritePacket(gopacket.CaptureInfo{
				Timestamp: time.Unix(0, b.Clock.UnixNano(r)), CaptureLength: len(frame), Length: max(r.FrameLen(), len(frame)), InterfaceIndex: id,
			}, frame)
		}
		return err
	})
	if err == nil && w == nil {
		_, err = add("none")
	}
	if err != nil {
		return c, err
	}
	return c, w.Flush()
}

// appendFrame makes the start of a frame from its record.
func appendFrame(b []byte, r *store.Record) []byte {
	b = append(b, make([]byte, 12)...)
	if tci, tagged := r.VLAN(); tagged {
		b = be.AppendUint16(be.AppendUint16(b, 0x8100), tci)
	}
	if r.IsIPv6() {
		b = appendIPv6(be.AppendUint16(b, 0x86dd), r)
	} else {
		b = appendIPv4(be.AppendUint16(b, 0x0800), r)
	}
	return append(b, r.TransportHeader()...)
}

// appendIPv4 puts an empty list in the place of options, and then has to make the checksum again.
func appendIPv4(b []byte, r *store.Record) []byte {
	start := len(b)
	b = append(b, r.IPHeader()...)
	options := int(b[start]&0x0f)*4 - 20
	if options <= 0 {
		return b
	}
	b = append(b, make([]byte, options)...)
	clear(b[start+10:][:2])
	var sum uint32
	for i := start; i < len(b); i += 2 {
		sum += uint32(be.Uint16(b[i:]))
	}
	sum = sum&0xffff + sum>>16
	be.PutUint16(b[start+10:], ^uint16(sum+sum>>16))
	return b
}

// appendIPv6 puts padding of the same length in the place of extension headers.
// Without a transport header, the packet is cut before them.
func appendIPv6(b []byte, r *store.Record) []byte {
	const fragment, destination, unit = 44, 60, 8
	next := len(b) + 6 // the field that names the next header
	b = append(b, r.IPHeader()...)
	gap, transport := r.TransportOffset()-len(r.IPHeader()), r.TransportHeader()
	if transport == nil || gap <= 0 {
		return b
	}
	// A datagram that is longer than its packet was a first fragment, and must look like one.
	payload, _ := query.PayloadLength(r)
	split := r.Proto() == ipproto.UDP && int(be.Uint16(transport[4:])) > len(transport)+payload
	for ; gap > 0; gap -= unit {
		kind, content := byte(destination), [2]byte{1, unit - 4} // one option of padding
		if split && gap <= unit {
			kind, content = fragment, [2]byte{0, 1} // at offset 0, with more to come
		}
		b[next], next = kind, len(b)
		b = append(b, r.Proto(), 0, content[0], content[1], 0, 0, 0, 0)
	}
	return b
}
