package analysis

import (
	"io"
	"net/netip"

	"github.com/ringtap/ringtap/internal/wire"
	"github.com/ringtap/ringtap/store"
)

var (
	recordColumns = []string{
		"seq", "time", "switch", "src", "dst", "proto", "sport", "dport", "tcp_seq", "tcp_ack", "tcp_flags",
		"frame_len", "vlan", "in_port", "out_port", "latency_ns", "queue_depth",
	}
	recordTableColumns = []string{"seq", "time", "switch", "source", "destination", "proto", "flags", "bytes", "vlan", "in", "out", "latency", "queue"}
)

// RecordPrinter prints records, one to a row.
type RecordPrinter struct{ rows *rows }

// NewRecordPrinter returns a printer, which must be closed.
func NewRecordPrinter(w io.Writer, format Format) *RecordPrinter {
	if format == Table {
		return &RecordPrinter{newRows(w, format, "", recordTableColumns)}
	}
	return &RecordPrinter{newRows(w, format, "records", recordColumns)}
}

// Print prints record i of a batch.
func (p *RecordPrinter) Print(b *store.Batch, i int) error {
	out, r := p.rows, b.Record(i)
	out.uint(b.First + uint64(i))
	out.time(b.Clock.UnixNano(r))
	out.userText(b.Switch)
	if out.format == Table {
		printForPeople(out, r)
	} else {
		printForPrograms(out, r)
	}
	out.uint(uint64(r.FrameLen()))
	tci, tagged := r.VLAN()
	out.uintIf(uint64(tci&0xfff), tagged)
	out.uint(uint64(r.InPort()))
	port, forwarded := r.OutPort()
	out.uintIf(uint64(port), forwarded)
	if out.format == Table {
		out.word(r.Latency().String())
	} else {
		out.uint(uint64(r.Latency()))
	}
	out.uint(uint64(r.QueueDepth()))
	return out.end()
}

func printForPrograms(out *rows, r *store.Record) {
	out.addr(r.Src())
	out.addr(r.Dst())
	out.uint(uint64(r.Proto()))
	sport, dport, hasPorts := r.Ports()
	out.uintIf(uint64(sport), hasPorts)
	out.uintIf(uint64(dport), hasPorts)
	if tcp := r.TCP(); tcp != nil {
		out.uint(uint64(tcp.Seq()))
		out.uint(uint64(tcp.Ack()))
		out.uint(uint64(tcp.Flags()))
		return
	}
	out.null()
	out.null()
	out.null()
}

func printForPeople(out *rows, r *store.Record) {
	sport, dport, hasPorts := r.Ports()
	out.word(endpoint(r.Src(), sport, hasPorts))
	out.word(endpoint(r.Dst(), dport, hasPorts))
	out.word(wire.ProtoName(r.Proto()))
	if tcp := r.TCP(); tcp != nil {
		out.word(flagLetters(tcp.Flags()))
	} else {
		out.null()
	}
}

func endpoint(addr netip.Addr, port uint16, hasPort bool) string {
	if hasPort {
		return netip.AddrPortFrom(addr, port).String()
	}
	return addr.String()
}

// flagLetters writes TCP flags as tcpdump does, with a dot for ACK.
func flagLetters(flags uint16) string {
	letters := []byte{'['}
	for bit, letter := range []byte("FSRP.UEW") {
		if flags>>bit&1 != 0 {
			letters = append(letters, letter)
		}
	}
	return string(append(letters, ']'))
}

// Flush sends the rows so far on their way.
func (p *RecordPrinter) Flush() error { return p.rows.flush() }

// Close ends the output.
func (p *RecordPrinter) Close() error { return p.rows.close() }
