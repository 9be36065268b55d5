package query

import (
	"io"
	"net/netip"

	"github.com/ringtap/ringtap/store"
)

var (
	recordColumns = []string{
		"seq", "time", "switch", "src", "dst", "proto", "sport", "dport", "tcp_seq", "tcp_ack", "tcp_flags",
		"frame_len", "vlan", "in_port", "out_port", "latency_ns", "queue_depth", "payload_len", "tcp_window",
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
	key := keyOf(r, 0)
	out.flowKey(&key)
	tcp := r.TCP()
	isTCP := tcp != nil
	if !isTCP {
		tcp = noTCP[:]
	}
	switch {
	case out.format != Table:
		out.uintIf(uint64(tcp.Seq()), isTCP)
		out.uintIf(uint64(tcp.Ack()), isTCP)
		out.uintIf(uint64(tcp.Flags()), isTCP)
	case isTCP:
		out.word(flagLetters(tcp.Flags()))
	default:
		out.null()
	}
	out.uint(uint64(r.FrameLen()))
	tci, tagged := r.VLAN()
	out.uintIf(uint64(tci&0xfff), tagged)
	out.uint(uint64(r.InPort()))
	port, forwarded := r.OutPort()
	out.uintIf(uint64(port), forwarded)
	out.duration(r.Latency())
	if out.uint(uint64(r.QueueDepth())); out.format != Table {
		payload, known := PayloadLength(r)
		out.uintIf(uint64(payload), known)
		out.uintIf(uint64(tcp.Window()), isTCP)
	}
	return out.end()
}

var noTCP [20]byte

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
func (p *RecordPrinter) Close() error { return p.rows.close(nil) }
