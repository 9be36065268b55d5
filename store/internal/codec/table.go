package codec

import (
	"encoding/binary"
	"math/bits"

	"github.com/ringtap/ringtap/store/internal/column"
)

// This file is a block's table of flows. Each key is stored as its XOR with that of an earlier flow, its model.

// A flow's entry is a word: how many flows back its model is, less one (16 bits),
// whether that is its peer (8), and how many packets it has, less one (40).
const (
	entryIsPeer       = 1 << 16
	entryPacketsShift = 24
)

// rowColumns is a table of rows, with a column for each word.
type rowColumns [len(row{})][]uint64

func (c *rowColumns) resize(n int) {
	for k := range c {
		c[k] = resized(c[k], n)
	}
}

// setXOR sets row i to the XOR of two rows.
func (c *rowColumns) setXOR(i int, a, b *row) {
	c[0][i] = a[0] ^ b[0]
	c[1][i] = a[1] ^ b[1]
	c[2][i] = a[2] ^ b[2]
	c[3][i] = a[3] ^ b[3]
	c[4][i] = a[4] ^ b[4]
	c[5][i] = a[5] ^ b[5]
	c[6][i] = a[6] ^ b[6]
	c[7][i] = a[7] ^ b[7]
}

// getXOR sets a to the XOR of row i and b.
func (c *rowColumns) getXOR(i int, a, b *row) {
	a[0] = c[0][i] ^ b[0]
	a[1] = c[1][i] ^ b[1]
	a[2] = c[2][i] ^ b[2]
	a[3] = c[3][i] ^ b[3]
	a[4] = c[4][i] ^ b[4]
	a[5] = c[5][i] ^ b[5]
	a[6] = c[6][i] ^ b[6]
	a[7] = c[7][i] ^ b[7]
}

func (c *rowColumns) appendTo(dst []byte, p *column.Packer) []byte {
	for _, words := range c {
		dst = p.AppendWords(dst, words)
	}
	return dst
}

func (c *rowColumns) read(u *column.Unpacker, n int) {
	c.resize(n)
	for _, words := range c {
		u.Words(words)
	}
}

func (r *row) keyLayout() uint8 { return uint8(r[keyPorts]>>keyLayoutShift) % layoutCount }

func (r *row) switchIndex() uint16 { return uint16(r[keyPorts] >> keySwitchShift) }

func (r *row) setSwitch(index uint16) {
	r[keyPorts] = r[keyPorts]&(1<<keySwitchShift-1) | uint64(index)<<keySwitchShift
}

// hasPorts reports whether a key is of TCP or UDP.
func (r *row) hasPorts() bool {
	transport := r.keyLayout() & transportMask
	return transport == tcp || transport == udp
}

// ends returns a key's addresses. An IPv4 address is the low bits of the first word.
func (r *row) ends() (src0, src1, dst0, dst1 uint64) {
	if r.keyLayout()&ipv6Layout != 0 {
		return r[0], r[1], r[2], r[3]
	}
	return r[0] >> 32, 0, r[1] & 0xffffffff, 0
}

// reverse makes r the key of the flow that answers key.
func (r *row) reverse(key *row) {
	const low32 = 0xffffffff
	if key.keyLayout()&ipv6Layout != 0 {
		r[0], r[1] = key[2], key[3]
		r[2], r[3] = key[0], key[1]
	} else {
		r[0], r[1] = key[1]<<32, key[1]&^low32|key[0]>>32
		r[2], r[3] = key[2], key[3]
	}
	const switchPorts = low32 << 16
	r[keyPath] = key[keyPath]&^switchPorts | uint64(bits.RotateLeft32(uint32(key[keyPath]>>16), 16))<<16
	r[keyPorts] = key[keyPorts]
	if key.hasPorts() {
		r[keyPorts] = key[keyPorts]&^low32 | uint64(bits.RotateLeft32(uint32(key[keyPorts]), 16))
	}
	r[keyTail], r[keyTail+1] = key[keyTail], key[keyTail+1]
}

// startStates gives each flow its state before its first record.
func startStates(states []flowState, keys []row, entries []uint64) []flowState {
	states = resized(states, len(keys))
	states[0] = flowState{}
	for i, entry := range entries {
		flow := i + 1
		s := &states[flow]
		*s = flowState{}
		s.unseen = 1<<32 - 1
		s.isTCP = -oneIf(keys[flow].keyLayout()&transportMask == tcp)
		if entry&entryIsPeer != 0 {
			s.peer = uint32(i - int(uint16(entry)))
			states[s.peer].peer = uint32(flow)
		}
	}
	return states
}

// recentFlows remembers the latest flow with each hash, as far as it has room.
// A slot is a flow's number, and above it some bits of the hash.
type recentFlows [1 << 13]uint32

// swap remembers a flow, and returns the last one with that hash, or 0.
func (r *recentFlows) swap(hash uint64, flow int) int {
	slot := &r[hash>>51]
	tag := uint32(hash>>16) &^ numberMask
	last := *slot ^ tag
	*slot = tag | uint32(flow)
	if last > numberMask {
		return 0
	}
	return int(last)
}

// tableWriter makes a block's table.
type tableWriter struct {
	entries, bytes []uint64
	keys           rowColumns

	byConnection, byDestination recentFlows
}

// chooseModels fills in the keys and the entries, but for the packets. It appends the filter's hashes to hashes.
func (w *tableWriter) chooseModels(keys []row, hashes []uint64) []uint64 {
	w.entries = resized(w.entries, len(keys)-1)
	w.keys.resize(len(keys) - 1)
	w.byConnection = recentFlows{}
	w.byDestination = recentFlows{}
	var reversed row
	var last [4]uint64
	for i := range w.entries {
		flow := i + 1
		key := &keys[flow]
		own := key.hashes()
		path := key[keyPorts]>>keyLayoutShift<<16 | key[keyPath]&0xffff

		peer := w.byConnection.swap((own[srcEnd]+own[dstEnd]+path)*golden, flow)
		if peer > 0 {
			reversed.reverse(&keys[peer])
			if reversed[0] == key[0] && reversed[1] == key[1] && reversed[keyPorts] == key[keyPorts] {
				w.entries[i] = uint64(i-peer) | entryIsPeer
				w.keys.setXOR(i, key, &reversed)
				// SCTP's ports are not turned round, so its peer may have other ends.
				mayHaveOtherEnds := key.keyLayout()&transportMask == otherTransport
				if reversed[2] != key[2] || reversed[3] != key[3] || mayHaveOtherEnds {
					hashes = append(hashes, own[:]...)
				}
				continue
			}
		}

		model := w.byDestination.swap((own[dstHost]+path)*golden, flow)
		if model == 0 {
			model = i
		}
		w.entries[i] = uint64(i - model)
		w.keys.setXOR(i, key, &keys[model])
		for k, hash := range &own {
			if hash != last[k] || i == 0 {
				hashes = append(hashes, hash)
			}
		}
		last = own
	}
	return hashes
}

// appendTo appends the table to dst, given the sums of each flow.
func (w *tableWriter) appendTo(dst []byte, p *column.Packer, sums []Sums) []byte {
	w.bytes = resized(w.bytes, len(w.entries))
	for i, s := range sums {
		w.entries[i] |= (s.Packets - 1) << entryPacketsShift
		w.bytes[i] = s.Bytes
	}
	dst = binary.AppendUvarint(dst, uint64(len(w.entries)))
	dst = p.AppendWords(dst, w.entries)
	dst = p.AppendWords(dst, w.bytes)
	return w.keys.appendTo(dst, p)
}

// Table is a block's flows, in the order of their first records.
type Table struct {
	entries, bytes []uint64
	keys           []row // by number
	columns        rowColumns
	maxima         []uint64
}

// read replaces the table with that of a block of n records.
func (t *Table) read(u *column.Unpacker, packed []byte, n int) error {
	u.Start(packed)
	count := int(u.Number(uint64(n)))
	t.entries = resized(t.entries, count)
	t.bytes = resized(t.bytes, count)
	u.Words(t.entries)
	u.Words(t.bytes)
	t.columns.read(u, count)

	t.keys = resized(t.keys, count+1)
	t.keys[0] = row{}
	var reversed row
	for i, entry := range t.entries {
		number := i - int(uint16(entry))
		if number < 0 {
			return column.ErrMalformed
		}
		model := &t.keys[number]
		if entry&entryIsPeer != 0 {
			reversed.reverse(model)
			model = &reversed
		}
		t.columns.getXOR(i, &t.keys[i+1], model)
	}
	return u.Finish()
}

// Len returns the number of flows.
func (t *Table) Len() int { return len(t.entries) }

// Flow makes key a record that has flow i's key and IP version, and zeros elsewhere.
func (t *Table) Flow(i int, key *[recordSize]byte) (switchIndex uint16, packets, bytes uint64) {
	r := &t.keys[i+1]
	*key = record{}
	layouts[r.keyLayout()].putKey(key, r)
	key[offIP] = 4 << 4
	if r.keyLayout()&ipv6Layout != 0 {
		key[offIP] = 6 << 4
	}
	return r.switchIndex(), t.entries[i]>>entryPacketsShift + 1, t.bytes[i]
}
