package output

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/internal/source/ipproto"
	"github.com/ringtap/ringtap/store"
)

// A table is for people. It has fewer columns than field.Columns, and some join two fields or name their values.
var recordHeadings = strings.Fields("seq time switch source destination proto flags bytes vlan in out latency queue ttl dscp ecn id notes")

var (
	fieldsBeforeFlow = []*field.Field{field.Seq, field.WallTime, field.Switch}
	fieldsAfterFlow  = []*field.Field{
		field.FrameLen, field.VLAN, field.InPort, field.OutPort, field.Latency, field.QueueDepth,
		field.TTL, field.DSCP, field.ECN, field.IPID,
	}
)

// RecordPrinter prints records, one to a row.
type RecordPrinter struct {
	rows *rows
	// nulls is the cells of field.Sparse for a record that has none of them.
	nulls []byte
}

// NewRecordPrinter returns a printer, which must be closed.
func NewRecordPrinter(w io.Writer, format Format) *RecordPrinter {
	if format == Table {
		return &RecordPrinter{rows: newRows(w, format, "", recordHeadings)}
	}
	var names []string
	for _, f := range field.Columns {
		names = append(names, f.Name)
	}
	plain := newCells(format, names)
	plain.column = len(field.Usual)
	for range field.Sparse {
		plain.null()
	}
	return &RecordPrinter{rows: newRows(w, format, "records", names), nulls: plain.text}
}

// Print prints the records of a batch.
func (p *RecordPrinter) Print(b *store.Batch) error {
	for i := range b.Len() {
		if p.rows.format == Table {
			p.rows.recordForPeople(b, i)
		} else {
			p.rows.record(b, i, p.nulls)
		}
		if err := p.rows.writeRow(); err != nil {
			return err
		}
	}
	return nil
}

// Flush sends the rows so far on their way.
func (p *RecordPrinter) Flush() error { return p.rows.flush() }

// Close ends the output.
func (p *RecordPrinter) Close() error { return p.rows.finish(nil) }

// CloseWith ends the output. In JSON, it ends with coverage.
func (p *RecordPrinter) CloseWith(coverage any) error { return p.rows.finish(coverage) }

// Records asks for records, and prints them as they come.
func Records(ctx context.Context, w io.Writer, format Format, q query.Records, source scan.Source) (query.RecordsResult, error) {
	p := NewRecordPrinter(w, format)
	var result query.RecordsResult
	var err error
	rowsStandAlone := format == JSONL || format == CSV
	if rowsStandAlone && q.Limit == 0 {
		result, err = q.RunEncoded(ctx, source, p.encoder(), p.rows.writeEncoded)
	} else {
		result, err = q.Run(ctx, source, p.Print)
	}
	if err != nil {
		_ = p.Flush() // err is the one to report
		return result, err
	}
	return result, p.rows.finish(result.Coverage)
}

// encoder returns a function that appends the printer's rows to a buffer. Many goroutines can call it at once.
func (p *RecordPrinter) encoder() func([]byte, []store.Batch) []byte {
	blank := p.rows.cells
	return func(dst []byte, batches []store.Batch) []byte {
		c := blank
		c.text = dst
		for i := range batches {
			for j := range batches[i].Len() {
				c.record(&batches[i], j, p.nulls)
				c.endRow()
			}
		}
		return c.text
	}
}

// record prints the field.Columns of record i of a batch.
func (c *cells) record(b *store.Batch, i int, nulls []byte) {
	c.fields(field.Usual, b, i)
	if field.IsPlain(b.Record(i)) {
		c.text = append(c.text, nulls...)
		return
	}
	c.fields(field.Sparse, b, i)
}

// fields prints some fields of record i of a batch.
func (c *cells) fields(fields []*field.Field, b *store.Batch, i int) {
	r := b.Record(i)
	for _, f := range fields {
		switch f.Type {
		case field.Int32, field.Int64:
			c.optional(f.Number(r))
		case field.Duration:
			ns, known := f.Number(r)
			c.optionalDuration(time.Duration(ns), known)
		case field.Named:
			c.name(f, r)
		case field.Address:
			c.address(f.Address(r))
		case field.Count:
			c.number(uint64(f.Placed(b, i)))
		case field.Time:
			c.time(f.Placed(b, i))
		case field.Text:
			c.escapedText(f.Text(b))
		}
	}
}

func (c *cells) name(f *field.Field, r *store.Record) {
	value, known := f.Number(r)
	if known {
		c.word(f.Names[value])
	} else {
		c.null()
	}
}

// recordForPeople prints the cells under recordHeadings.
func (c *cells) recordForPeople(b *store.Batch, i int) {
	c.fields(fieldsBeforeFlow, b, i)
	r := b.Record(i)
	summary := Summarize(r)
	c.word(summary.Source)
	c.word(summary.Destination)
	c.word(summary.Proto)
	wordOrNull(c, summary.Flags, summary.Flags != "")
	c.fields(fieldsAfterFlow, b, i)
	wordOrNull(c, summary.Notes, summary.Notes != "")
}

// RecordSummary is the cells of a record's row that join fields, or name their values. One that does not apply is empty.
type RecordSummary struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
	Proto       string `json:"proto"`
	Flags       string `json:"flags"`
	Notes       string `json:"notes"`
}

// Summarize words a record for people. The flags of a RoCE packet are its operation.
func Summarize(r *store.Record) RecordSummary {
	srcPort, dstPort, hasPorts := r.Ports()
	return RecordSummary{
		Source:      endpoint(r.Src(), srcPort, hasPorts),
		Destination: endpoint(r.Dst(), dstPort, hasPorts),
		Proto:       ipproto.Name(r.Proto()),
		Flags:       cmp.Or(flagsText(r), operationText(r)),
		Notes:       notesText(r),
	}
}

// notesText joins what a record has of field.Sparse.
func notesText(r *store.Record) string {
	var notes []string
	reason, dropped := r.Dropped()
	if dropped {
		notes = append(notes, "dropped "+reason.String())
	}
	tunnel, inTunnel := r.Tunnel()
	if inTunnel {
		notes = append(notes, tunnelText(tunnel))
	}
	bth, _ := r.RoCE()
	if bth != nil {
		notes = append(notes, fmt.Sprintf("roce opcode %d qp %d psn %d", bth.Opcode(), bth.DestQP(), bth.PSN()))
	}
	return strings.Join(notes, ", ")
}

func tunnelText(t store.Tunnel) string {
	text := t.Kind.String()
	if !t.NoID {
		text += fmt.Sprint(" ", t.ID)
	}
	if t.Src.IsValid() {
		text += fmt.Sprintf(" %v > %v", t.Src, t.Dst)
	}
	return text
}

// flagsText writes TCP's flags, or ICMP's type and code as in 3/1.
func flagsText(r *store.Record) string {
	flags, isTCP := field.TCPFlags.Number(r)
	icmpType, isICMP := field.ICMPType.Number(r)
	icmpCode, _ := field.ICMPCode.Number(r)
	switch {
	case isTCP:
		return flagLetters(flags)
	case isICMP:
		return fmt.Sprintf("%d/%d", icmpType, icmpCode)
	}
	return ""
}

func endpoint(addr netip.Addr, port uint16, hasPort bool) string {
	if hasPort {
		return netip.AddrPortFrom(addr, port).String()
	}
	return addr.String()
}

// flagLetters writes TCP flags as tcpdump does, with a dot for ACK.
func flagLetters(flags uint64) string {
	letters := []byte{'['}
	for bit, letter := range []byte("FSRP.UEW") {
		if flags>>bit&1 != 0 {
			letters = append(letters, letter)
		}
	}
	return string(append(letters, ']'))
}
