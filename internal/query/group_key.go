package query

import (
	"encoding/binary"
	"net/netip"
	"sync"

	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/store"
)

// keyPacker turns a record's values into words, which are quick to hash and compare, and back. It is safe for concurrent use.
//
// An address takes three words: its IP version, and its high and low half. A number takes one, which is
// one more than its value, or 0 if there is none. A text takes one, which is its place in texts.
type keyPacker struct {
	grouping Grouping
	// offsets has the first word of each key, and then the number of words.
	offsets []int

	mu      sync.Mutex
	texts   []string
	textIDs map[string]uint64
}

const addressWords = 3

func newKeyPacker(g Grouping) *keyPacker {
	p := &keyPacker{grouping: g, offsets: []int{0}, textIDs: map[string]uint64{}}
	for _, key := range g {
		words := 1
		if key.Field.Type == field.Address {
			words = addressWords
		}
		p.offsets = append(p.offsets, p.width()+words)
	}
	return p
}

func (p *keyPacker) width() int { return p.offsets[len(p.offsets)-1] }

// pack writes the words of each record of a batch. Those of record i start at words[i*stride].
func (p *keyPacker) pack(b *store.Batch, words []uint64, stride int) {
	for k, key := range p.grouping {
		column := words[p.offsets[k]:]
		switch key.Field.Type {
		case field.Address:
			packAddresses(b, key, column, stride)
		case field.Text:
			id := p.textID(key.Field.Text(b))
			for i := range b.Len() {
				column[i*stride] = id
			}
		case field.Count:
			for i := range b.Len() {
				column[i*stride] = uint64(key.Field.Placed(b, i)) + 1
			}
		default:
			packNumbers(b, key.Field, column, stride)
		}
	}
}

func packNumbers(b *store.Batch, f *field.Field, column []uint64, stride int) {
	for i := range b.Len() {
		value, known := f.Number(b.Record(i))
		column[i*stride] = 0
		if known {
			column[i*stride] = value + 1
		}
	}
}

func packAddresses(b *store.Batch, key GroupKey, column []uint64, stride int) {
	const ones = ^uint64(0)
	bits4, bits6 := key.bits()
	mask4 := ^(ones >> bits4)
	maskHigh := ^(ones >> bits6)
	maskLow := ^(ones >> max(bits6-64, 0))
	for i := range b.Len() {
		words := (*[addressWords]uint64)(column[i*stride:])
		address := key.Field.Address(b.Record(i))
		switch {
		case address.Is4():
			bytes := address.As4()
			*words = [addressWords]uint64{4, uint64(binary.BigEndian.Uint32(bytes[:])) << 32 & mask4, 0}
		case address.Is6():
			bytes := address.As16()
			*words = [addressWords]uint64{6, binary.BigEndian.Uint64(bytes[:]) & maskHigh, binary.BigEndian.Uint64(bytes[8:]) & maskLow}
		default:
			*words = [addressWords]uint64{}
		}
	}
}

func (p *keyPacker) textID(text string) uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	id, known := p.textIDs[text]
	if !known {
		id = uint64(len(p.texts))
		p.texts = append(p.texts, text)
		p.textIDs[text] = id
	}
	return id
}

// appendValues appends the values that some words stand for. No pack may be running.
func (p *keyPacker) appendValues(values []Value, words []uint64) []Value {
	for k, key := range p.grouping {
		own := words[p.offsets[k]:]
		switch {
		case key.Field.Type == field.Text:
			values = append(values, Value{Known: true, Text: p.texts[own[0]]})
		case own[0] == 0:
			values = append(values, Value{})
		case key.Field.Type == field.Address:
			values = append(values, Value{Known: true, Prefix: unpackPrefix(key, own)})
		default:
			values = append(values, Value{Known: true, Number: own[0] - 1})
		}
	}
	return values
}

func unpackPrefix(key GroupKey, words []uint64) netip.Prefix {
	var bytes [16]byte
	binary.BigEndian.PutUint64(bytes[:], words[1])
	binary.BigEndian.PutUint64(bytes[8:], words[2])
	bits4, bits6 := key.bits()
	if words[0] == 4 {
		return netip.PrefixFrom(netip.AddrFrom4([4]byte(bytes[:])), bits4)
	}
	return netip.PrefixFrom(netip.AddrFrom16(bytes), bits6)
}
