package softswitch

import (
	"cmp"
	"maps"
	"slices"

	"github.com/klauspost/crc32"

	"github.com/ringtap/ringtap/internal/p4rt"
	p4server "github.com/ringtap/ringtap/internal/p4rt/server"
	"github.com/ringtap/ringtap/p4src"
)

// tables is the control plane's state in the form that the pipeline reads. Only
// the counts in it change.
type tables struct {
	ports   [numPorts]portRule
	rules   []rule
	replies []replyRule
	lanes   [p4src.Buckets]*lane // nil for a bucket that has no lane
	oneLane bool                 // all buckets have the same
	streams []*stream
}

const (
	numPorts = 512
	dropPort = numPorts - 1
)

type portRule struct {
	out     uint16
	tapOnly bool
}

// lane joins an entry of the lanes table to its clone session and its stream.
type lane struct {
	ports  []uint16
	stream *stream // nil if there is none
}

// rule is a watchlist entry. Its ternary fields are packed as in key.
type rule struct {
	want, mask   key
	sport, dport [2]uint16
	watch        bool
	hits         *uint64
}

type key struct {
	src, dst address
	small    uint64 // as packSmall makes it
}

func packSmall(version, proto, hasPorts, vlan, inPort uint64) uint64 {
	return version<<48 | proto<<40 | hasPorts<<32 | vlan<<16 | inPort
}

func (r *rule) matches(k *headers, small uint64, sport, dport uint16) bool {
	differs := (small^r.want.small)&r.mask.small |
		(k.src.high^r.want.src.high)&r.mask.src.high | (k.src.low^r.want.src.low)&r.mask.src.low |
		(k.dst.high^r.want.dst.high)&r.mask.dst.high | (k.dst.low^r.want.dst.low)&r.mask.dst.low
	return differs == 0 && sport >= r.sport[0] && sport <= r.sport[1] && dport >= r.dport[0] && dport <= r.dport[1]
}

type replyRule struct {
	inPort     uint16
	src, dst   address
	qp, qpMask uint32
	rewind     bool
	cell       uint8
}

// compile reads the state. hits gives the counter of the watchlist entry with a key.
func compile(state *p4server.State, hits func(key string) *uint64) *tables {
	t := new(tables)
	for i := range t.ports {
		t.ports[i].out = dropPort
	}
	for _, e := range state.Tables[p4src.Forward] {
		if e.Action == p4src.SetPort {
			t.ports[e.Match["in_port"].Value.Uint()].out = uint16(e.Params["port"].Uint())
		}
	}
	for _, e := range state.Tables[p4src.TapPorts] {
		t.ports[e.Match["in_port"].Value.Uint()].tapOnly = true
	}
	for _, e := range byPriority(state.Tables[p4src.Watchlist]) {
		t.rules = append(t.rules, rule{
			want: packKey(e, func(m p4rt.Match) p4rt.Value { return m.Value }), mask: packKey(e, func(m p4rt.Match) p4rt.Value { return m.Mask }),
			sport: rangeOf(e, "sport"), dport: rangeOf(e, "dport"), watch: e.Action == p4src.Watch, hits: hits(e.Key()),
		})
	}
	for _, e := range byPriority(state.Tables[p4src.Replies]) {
		t.replies = append(t.replies, replyRule{
			inPort: uint16(e.Match["in_port"].Value.Uint()), src: addressOf(e.Match["src"].Value), dst: addressOf(e.Match["dst"].Value),
			qp: uint32(e.Match["qp"].Value.Uint()), qpMask: uint32(e.Match["qp"].Mask.Uint()),
			rewind: e.Action == p4src.Rewind, cell: uint8(e.Params["cell"].Uint()),
		})
	}
	t.compileLanes(state)
	return t
}

func (t *tables) compileLanes(state *p4server.State) {
	streams := map[p4rt.Value]*stream{}
	for _, e := range state.Tables[p4src.Streams] {
		s := newStream(e)
		streams[e.Match["lane"].Value], t.streams = s, append(t.streams, s)
	}
	for _, e := range slices.Backward(byPriority(state.Tables[p4src.Lanes])) {
		l := &lane{stream: streams[e.Params["lane"]]}
		for _, replica := range state.Sessions[uint32(e.Params["session"].Uint())].GetReplicas() {
			l.ports = append(l.ports, uint16(p4rt.ReplicaPort(replica)%numPorts))
		}
		buckets := rangeOf(e, "bucket")
		for b := buckets[0]; b <= min(buckets[1], p4src.Buckets-1); b++ {
			t.lanes[b] = l
		}
	}
	t.oneLane = !slices.ContainsFunc(t.lanes[:], func(l *lane) bool { return l != t.lanes[0] })
}

func byPriority(entries map[string]p4rt.Entry) []p4rt.Entry {
	keys := slices.SortedFunc(maps.Keys(entries), func(a, b string) int {
		return cmp.Or(cmp.Compare(entries[b].Priority, entries[a].Priority), cmp.Compare(a, b))
	})
	sorted := make([]p4rt.Entry, len(keys))
	for i, key := range keys {
		sorted[i] = entries[key]
	}
	return sorted
}

func addressOf(v p4rt.Value) address { return addressAt(v.Padded(16)) }

func packKey(e p4rt.Entry, part func(p4rt.Match) p4rt.Value) key {
	small := func(name string) uint64 { return part(e.Match[name]).Uint() }
	return key{
		src: addressOf(part(e.Match["src"])), dst: addressOf(part(e.Match["dst"])),
		small: packSmall(small("ip_version"), small("proto"), small("has_ports"), small("vlan"), small("in_port")),
	}
}

func rangeOf(e p4rt.Entry, name string) [2]uint16 {
	if m, ok := e.Match[name]; ok {
		return [2]uint16{uint16(m.Value.Uint()), uint16(m.High.Uint())}
	}
	return [2]uint16{0, 0xffff}
}

// watched applies the watchlist.
func (t *tables) watched(h *headers, inPort uint16) bool {
	sport, dport, ok := h.ports()
	hasPorts := uint64(0)
	if ok {
		hasPorts = 1
	}
	small := packSmall(uint64(h.version), uint64(h.proto), hasPorts, uint64(h.tci&0xfff), uint64(inPort))
	for i := range t.rules {
		if r := &t.rules[i]; r.matches(h, small, sport, dport) {
			*r.hits++
			return r.watch
		}
	}
	return false
}

// lane hashes a flow, with XOR so that both its directions get one bucket.
func (t *tables) lane(h *headers, scratch *[18]byte) *lane {
	if t.oneLane {
		return t.lanes[0]
	}
	sport, dport, _ := h.ports()
	be.PutUint64(scratch[0:], h.src.high^h.dst.high)
	be.PutUint64(scratch[8:], h.src.low^h.dst.low)
	be.PutUint16(scratch[16:], sport^dport)
	return t.lanes[crc32.ChecksumIEEE(scratch[:])%p4src.Buckets]
}
