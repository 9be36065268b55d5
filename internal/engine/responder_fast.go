package engine

import (
	"encoding/binary"

	"github.com/ringtap/ringtap/icrc"
	"github.com/ringtap/ringtap/roce"
)

// A stream's frames have the same headers but for the PSN and the address. So
// once a frame has passed every check, the next ones are compared with it, and
// only their ICRC, PSN and range are left to check.

const (
	recordSize = 128
	icrcSize   = 4

	// templateSize holds the longest usual headers: Ethernet, VLAN, IPv6, UDP, BTH and RETH.
	templateSize = 96

	// Offsets back from the ICRC, in a frame that carries one record.
	backBTH    = recordSize + 16 + 12
	backPSN    = recordSize + 16 + 4
	backVA     = recordSize + 16
	backRecord = recordSize

	// fastBatchSize is small, so that the ring's cache misses overlap the next batch's CRCs.
	fastBatchSize = 16
)

// template is the headers of the last plain WRITE of a record that was accepted.
type template struct {
	want, mask [templateSize / 8]uint64
	form       roce.Form
	start, end int // of the packet in the frame, without the ICRC; end is 0 until one is learned
}

// learn makes a frame that has passed every check the template, if it is a plain WRITE of one record.
func (t *template) learn(frame []byte, f *roce.Frame) {
	if len(f.Payload) != recordSize || f.RETH.Length() != recordSize || f.BTH.AckRequest() {
		return
	}
	start := cap(frame) - cap(f.Packet) // f.Packet is a slice of frame
	end := start + len(f.Packet)
	headerSize := end - backRecord
	if headerSize > templateSize {
		return
	}

	// The mask covers all the headers but the PSN and the address, which lie side by side.
	var mask [templateSize]byte
	for i := range headerSize {
		mask[i] = 0xff
	}
	clear(mask[end-backPSN+1 : end-backVA+8])

	t.form = f.Form
	t.start = start
	t.end = end
	for i := range t.mask {
		t.mask[i] = binary.LittleEndian.Uint64(mask[8*i:])
		t.want[i] = binary.LittleEndian.Uint64(frame[8*i:])
	}
}

// guessBTH returns where a usual frame has its BTH. A wrong guess does no harm,
// because a template covers all the headers.
func guessBTH(head *[templateSize]byte) (at int, form roce.Form) {
	// The first byte of an EtherType tells the usual ones apart.
	at = 12
	if head[at] == 0x81 { // a VLAN tag
		at += 4
	}
	switch head[at] {
	case 0x08:
		return at + 2 + 28, roce.V2IPv4 // past the EtherType, IPv4 and UDP
	case 0x86:
		return at + 2 + 48, roce.V2IPv6 // past the EtherType, IPv6 and UDP
	}
	return at + 2 + 40, roce.V1 // past the EtherType and the GRH
}

// handleFast takes the leading frames that match their templates and have one
// layout, and returns how many that was.
func (rc *Receiver) handleFast(frames [][]byte) int {
	if len(frames[0]) < templateSize {
		return 0
	}
	b := &rc.batch
	bth, form := guessBTH((*[templateSize]byte)(frames[0]))
	candidates := frames[:min(len(frames), fastBatchSize)]
	n := matchFrames(b, rc, &rc.responder.qps, candidates, bth+backBTH, form)
	icrc.Checksums(b.sums[:n], form, b.list()[:n])

	// Each frame at which write stops goes through the full checks.
	stopped := b.write(0, n)
	for stopped < n {
		rc.handleOne(frames[stopped])
		stopped = b.write(stopped+1, n)
	}
	return n
}
