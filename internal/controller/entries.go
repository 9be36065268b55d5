package controller

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"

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
	firstSourcePort, sourcePorts = 61000, 65536 - 61000
)

type (
	matches = map[string]p4rt.Match
	params  = map[string]p4rt.Value
)

// streamEntry is an entry of the streams table, and streamEntries are those of a switch, by lane.
type (
	streamEntry   struct{ p4rt.Entry }
	streamEntries map[uint64]streamEntry
)

func (e streamEntry) epoch() uint32 { return uint32(e.Params["epoch"].Uint()) }
func (e streamEntry) cell() uint64  { return e.Params["cell"].Uint() }

func (e streamEntry) reliable() bool {
	return roce.Opcode(e.Params["opcode"].Uint()).Transport() == roce.RC
}

func (e streamEntry) collectorAddr() netip.Addr {
	if e.Action == p4src.WriteV2IPv4 {
		return e.Params["dst"].Addr(4)
	}
	return e.Params["dst"].Addr(16)
}

func (s streamEntries) has(epoch uint32) bool {
	for _, e := range s {
		if e.epoch() == epoch {
			return true
		}
	}
	return false
}

func (s streamEntries) list() (entries []p4rt.Entry) {
	for _, e := range s {
		entries = append(entries, e.Entry)
	}
	return entries
}

// sourceOf describes the switch's end of a stream that counts in cell, from base on.
func sourceOf(s *config.Switch, lane, cell, base uint64) *api.Source {
	t := &s.Telemetry
	return &api.Source{
		Switch: s.Name, Form: message.FromForm(t.Form), Transport: message.FromTransport(t.Transport),
		Mac: t.MAC.String(), Address: t.Addr.String(), Vlan: uint32(t.VLAN),
		Qp: uint32(firstQP + cell), Lane: uint32(lane), CounterCell: uint32(cell), CounterBase: base,
	}
}

// newStreamEntry returns the entry that makes the switch write to target.
func newStreamEntry(s *config.Switch, lane, cell uint64, target *api.Target, rkey uint32) (p4rt.Entry, error) {
	t := &s.Telemetry
	mac, macErr := net.ParseMAC(target.GetMac())
	addr, err := netip.ParseAddr(target.GetAddress())
	if slots := target.GetSlots(); macErr != nil || err != nil || addr.Is4() != t.Addr.Is4() || slots == 0 || slots&(slots-1) != 0 || uint32(target.GetVa()) != 0 {
		return p4rt.Entry{}, fmt.Errorf("the collector's answer makes no sense (%v): run the same version of ringtap at both ends", target)
	}
	if hop := t.ByNumber()[lane].NextHop; hop != (roce.MAC{}) {
		mac = hop[:]
	}
	e := p4rt.Entry{
		Table: p4src.Streams, Match: matches{"lane": p4rt.Equal(p4rt.Uint(lane))},
		Action: map[roce.Form]string{roce.V1: p4src.WriteV1, roce.V2IPv4: p4src.WriteV2IPv4, roce.V2IPv6: p4src.WriteV2IPv6}[t.Form],
		Params: params{
			"epoch": p4rt.Uint(target.GetEpoch()), "cell": p4rt.Uint(cell),
			"src_mac": p4rt.Bytes(t.MAC[:]), "dst_mac": p4rt.Bytes(mac),
			"tagged": p4rt.Bool(t.VLAN != 0 || t.Priority != 0), "tci": p4rt.Uint(uint16(t.Priority)<<13 | t.VLAN),
			"traffic_class": p4rt.Uint(t.DSCP << 2), // Not-ECT
			"src":           p4rt.Addr(t.Addr), "dst": p4rt.Addr(addr),
			"sport":  p4rt.Uint(cmp.Or(uint32(t.SourcePort), firstSourcePort+target.GetEpoch()%sourcePorts)),
			"opcode": p4rt.Uint(t.Transport.Opcode(roce.WriteOnly)), "qp": p4rt.Uint(target.GetQp()),
			"first_psn": p4rt.Uint(target.GetFirstPsn()), "rkey": p4rt.Uint(rkey),
			"va": p4rt.Uint(target.GetVa()), "slot_mask": p4rt.Uint(target.GetSlots() - 1),
		},
	}
	crcsum.AddConstants(e)
	return e, nil
}

// replyEntries swallow all that the streams' collectors send back, and rewind on an RC stream's NAK.
func replyEntries(s *config.Switch, streams ...streamEntry) (entries []p4rt.Entry) {
	for _, stream := range streams {
		lane, wanted := s.Telemetry.ByNumber()[stream.Match["lane"].Value.Uint()]
		if !wanted {
			continue
		}
		from := func() matches {
			return matches{"in_port": p4rt.Equal(p4rt.Uint(lane.Port)), "src": p4rt.Equal(stream.Params["dst"]), "dst": p4rt.Equal(stream.Params["src"])}
		}
		entries = append(entries, p4rt.Entry{Table: p4src.Replies, Match: from(), Priority: 1, Action: p4src.Swallow})
		if stream.reliable() {
			nak := from()
			nak["qp"] = p4rt.Equal(p4rt.Uint(firstQP + stream.cell()))
			entries = append(entries, p4rt.Entry{Table: p4src.Replies, Match: nak, Priority: 2, Action: p4src.Rewind, Params: params{"cell": p4rt.Uint(stream.cell())}})
		}
	}
	return entries
}

// laneEntries share the buckets out evenly. Those of lane i go to serving(i).
func laneEntries(s *config.Switch, serving func(lane uint64) uint64) (entries []p4rt.Entry) {
	n := uint64(len(s.Telemetry.Lanes))
	for i := range n {
		lane := serving(i)
		entries = append(entries, p4rt.Entry{
			Table: p4src.Lanes, Priority: 1, Action: p4src.UseLane,
			Match:  matches{"bucket": p4rt.Between(p4rt.Uint(i*p4src.Buckets/n), p4rt.Uint((i+1)*p4src.Buckets/n-1))},
			Params: params{"lane": p4rt.Uint(lane), "session": p4rt.Uint(uint64(s.Telemetry.CloneSession) + lane)},
		})
	}
	return entries
}

func forwardEntries(s *config.Switch) (entries []p4rt.Entry) {
	for from, to := range s.Forward {
		entries = append(entries, p4rt.Entry{
			Table: p4src.Forward, Match: matches{"in_port": p4rt.Equal(p4rt.Uint(from))}, Action: p4src.SetPort, Params: params{"port": p4rt.Uint(to)},
		})
	}
	return entries
}

func tapEntries(s *config.Switch) (entries []p4rt.Entry) {
	for _, port := range s.TapOnly {
		entries = append(entries, p4rt.Entry{Table: p4src.TapPorts, Match: matches{"in_port": p4rt.Equal(p4rt.Uint(port))}, Action: p4src.TapOnly})
	}
	return entries
}
