package plan

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"

	"github.com/ringtap/ringtap/internal/collector/message"
	"github.com/ringtap/ringtap/internal/controller/config"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/internal/p4rt/crcsum"
	"github.com/ringtap/ringtap/p4src"
	"github.com/ringtap/ringtap/roce"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

const (
	// A stream's replies come to the queue pair with this number plus its cell.
	firstQP = 0x740000

	// Source ports lie above Linux's ephemeral ones, so a soft switch can bind them.
	firstSourcePort = 61000
	sourcePorts     = 65536 - firstSourcePort

	// Where the priority lies in a VLAN tag, and the DSCP in a traffic class. The ECN bits stay 0, which is Not-ECT.
	priorityShift = 13
	dscpShift     = 2

	// A NAK matches both entries of its stream, and must rewind it.
	swallowPriority = 1
	rewindPriority  = 2
)

type (
	matches = map[string]p4rt.Match
	params  = map[string]p4rt.Value
)

// StreamEntry is an entry of the streams table.
type StreamEntry struct{ p4rt.Entry }

// StreamEntries are the entries of a switch's streams table, by lane.
type StreamEntries map[uint64]StreamEntry

// Lane returns the number of the lane that the stream serves.
func (e StreamEntry) Lane() uint64 { return e.Match["lane"].Value.Uint() }

// Epoch returns the stream's epoch, or 0 for the zero entry.
func (e StreamEntry) Epoch() uint32 { return uint32(e.Params["epoch"].Uint()) }

func (e StreamEntry) cell() uint64 { return e.Params["cell"].Uint() }
func (e StreamEntry) rkey() uint32 { return uint32(e.Params["rkey"].Uint()) }

func (e StreamEntry) reliable() bool {
	return roce.Opcode(e.Params["opcode"].Uint()).Transport() == roce.RC
}

func (e StreamEntry) collectorAddr() netip.Addr {
	if e.Action == p4src.WriteV2IPv4 {
		return e.Params["dst"].Addr(4)
	}
	return e.Params["dst"].Addr(16)
}

func (s StreamEntries) has(epoch uint32) bool {
	for _, e := range s {
		if e.Epoch() == epoch {
			return true
		}
	}
	return false
}

func (s StreamEntries) inOrder() (entries []StreamEntry) {
	for _, lane := range slices.Sorted(maps.Keys(s)) {
		entries = append(entries, s[lane])
	}
	return entries
}

// List returns the entries as plain table entries.
func (s StreamEntries) List() (entries []p4rt.Entry) {
	for _, e := range s {
		entries = append(entries, e.Entry)
	}
	return entries
}

// sourceOf describes the switch's end of a stream that counts in cell, from base on.
func sourceOf(s *config.Switch, lane, cell, base uint64) *api.Source {
	t := &s.Telemetry
	return &api.Source{
		Switch:      s.Name,
		Form:        message.FromForm(t.Form),
		Transport:   message.FromTransport(t.Transport),
		Mac:         t.MAC.String(),
		Address:     t.Addr.String(),
		Vlan:        uint32(t.VLAN),
		Qp:          uint32(firstQP + cell),
		Lane:        uint32(lane),
		CounterCell: uint32(cell),
		CounterBase: base,
	}
}

var writeActions = map[roce.Form]string{roce.V1: p4src.WriteV1, roce.V2IPv4: p4src.WriteV2IPv4, roce.V2IPv6: p4src.WriteV2IPv6}

// parseTarget returns the addresses of a collector's end of a stream. It reports false if a switch at from cannot write there.
func parseTarget(target *api.Target, from netip.Addr) (mac net.HardwareAddr, addr netip.Addr, ok bool) {
	mac, macErr := net.ParseMAC(target.GetMac())
	addr, addrErr := netip.ParseAddr(target.GetAddress())
	addressesFit := macErr == nil && addrErr == nil && addr.Is4() == from.Is4()
	slots := target.GetSlots()
	powerOfTwo := slots != 0 && slots&(slots-1) == 0
	aligned := uint32(target.GetVa()) == 0
	return mac, addr, addressesFit && powerOfTwo && aligned
}

// newStreamEntry returns the entry that makes the switch write to target, as it would read back from the switch.
func newStreamEntry(schema p4rt.Schema, s *config.Switch, lane, cell uint64, target *api.Target, rkey uint32) (StreamEntry, error) {
	t := &s.Telemetry
	mac, addr, ok := parseTarget(target, t.Addr)
	if !ok {
		return StreamEntry{}, fmt.Errorf("the collector's answer makes no sense (%v): run the same version of ringtap at both ends", target)
	}
	nextHop := t.ByNumber()[lane].NextHop
	if nextHop != (roce.MAC{}) {
		mac = nextHop[:]
	}
	sourcePort := cmp.Or(uint32(t.SourcePort), firstSourcePort+target.GetEpoch()%sourcePorts)
	e := p4rt.Entry{
		Table:  p4src.Streams,
		Match:  matches{"lane": p4rt.Equal(p4rt.Uint(lane))},
		Action: writeActions[t.Form],
		Params: params{
			"epoch":         p4rt.Uint(target.GetEpoch()),
			"cell":          p4rt.Uint(cell),
			"src_mac":       p4rt.Bytes(t.MAC[:]),
			"dst_mac":       p4rt.Bytes(mac),
			"tagged":        p4rt.Bool(t.VLAN != 0 || t.Priority != 0),
			"tci":           p4rt.Uint(uint16(t.Priority)<<priorityShift | t.VLAN),
			"traffic_class": p4rt.Uint(t.DSCP << dscpShift),
			"src":           p4rt.Addr(t.Addr),
			"dst":           p4rt.Addr(addr),
			"sport":         p4rt.Uint(sourcePort),
			"opcode":        p4rt.Uint(t.Transport.Opcode(roce.WriteOnly)),
			"qp":            p4rt.Uint(target.GetQp()),
			"first_psn":     p4rt.Uint(target.GetFirstPsn()),
			"rkey":          p4rt.Uint(rkey),
			"va":            p4rt.Uint(target.GetVa()),
			"slot_mask":     p4rt.Uint(target.GetSlots() - 1),
		},
	}
	crcsum.AddConstants(e)
	e, err := schema.Normalize(e)
	return StreamEntry{e}, err
}

// replyEntries drop all that the streams' collectors send back, and rewind an RC stream on its NAK.
func replyEntries(s *config.Switch, streams []StreamEntry) (entries []p4rt.Entry) {
	lanes := s.Telemetry.ByNumber()
	for _, stream := range streams {
		lane, wanted := lanes[stream.Lane()]
		if !wanted {
			continue
		}
		reply := matches{
			"in_port": p4rt.Equal(p4rt.Uint(lane.Port)),
			"src":     p4rt.Equal(stream.Params["dst"]),
			"dst":     p4rt.Equal(stream.Params["src"]),
		}
		entries = append(entries, p4rt.Entry{Table: p4src.Replies, Match: reply, Priority: swallowPriority, Action: p4src.Swallow})
		if !stream.reliable() {
			continue
		}
		nak := maps.Clone(reply)
		nak["qp"] = p4rt.Equal(p4rt.Uint(firstQP + stream.cell()))
		entries = append(entries, p4rt.Entry{
			Table:    p4src.Replies,
			Match:    nak,
			Priority: rewindPriority,
			Action:   p4src.Rewind,
			Params:   params{"cell": p4rt.Uint(stream.cell())},
		})
	}
	return entries
}

// laneEntries share the buckets out evenly. Those of lane i go to serving[i].
func laneEntries(s *config.Switch, serving Serving) (entries []p4rt.Entry) {
	n := uint64(len(s.Telemetry.Lanes))
	for i := range n {
		share := s.Telemetry.Share(i)
		first := share * p4src.Buckets / n
		last := (share+1)*p4src.Buckets/n - 1
		session := uint64(s.Telemetry.CloneSession) + serving[i]
		entries = append(entries, p4rt.Entry{
			Table:    p4src.Lanes,
			Match:    matches{"bucket": p4rt.Between(p4rt.Uint(first), p4rt.Uint(last))},
			Priority: 1,
			Action:   p4src.UseLane,
			Params:   params{"lane": p4rt.Uint(serving[i]), "session": p4rt.Uint(session)},
		})
	}
	return entries
}

func inPort(port uint16) matches { return matches{"in_port": p4rt.Equal(p4rt.Uint(port))} }

func forwardEntries(s *config.Switch) (entries []p4rt.Entry) {
	for _, from := range slices.Sorted(maps.Keys(s.Forward)) {
		entries = append(entries, p4rt.Entry{
			Table:  p4src.Forward,
			Match:  inPort(from),
			Action: p4src.SetPort,
			Params: params{"port": p4rt.Uint(s.Forward[from])},
		})
	}
	return entries
}

func tapEntries(s *config.Switch) (entries []p4rt.Entry) {
	for _, port := range s.TapOnly {
		entries = append(entries, p4rt.Entry{Table: p4src.TapPorts, Match: inPort(port), Action: p4src.TapOnly})
	}
	return entries
}
