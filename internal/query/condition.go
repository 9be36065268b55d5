package query

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/source/ipproto"
)

// This file words the filters that lead from a row of an answer to its records.

// directionWords has what a filter calls each column of addresses.
var directionWords = map[*field.Field]string{
	field.Src:       "src",
	field.Dst:       "dst",
	field.TunnelSrc: "tunnel src",
	field.TunnelDst: "tunnel dst",
}

// Condition returns a filter that passes just the records with a value. It can follow `and` or `not` as it is.
// It is empty for a column that no filter tests, such as the switch.
func (k GroupKey) Condition(v Value) string {
	f := k.Field
	switch {
	case f.Type == field.Address && !v.Known:
		return fmt.Sprintf("not %s net (0.0.0.0/0 or ::/0)", directionWords[f])
	case f.Type == field.Address && k.Prefix:
		return fmt.Sprintf("%s net %v", directionWords[f], v.Prefix)
	case f.Type == field.Address:
		return fmt.Sprintf("%s host %v", directionWords[f], v.Prefix.Addr())
	case f.Number == nil:
		return ""
	case !v.Known:
		return fmt.Sprintf("not %s >= 0", f.Name)
	case f.Type == field.Named:
		return fmt.Sprintf("%s = %s", f.Name, f.Names[v.Number])
	}
	return fmt.Sprintf("%s = %d", f.Name, v.Number)
}

// Condition returns a filter that passes the packets that go by the port.
func (p Port) Condition() string {
	if !p.TapOnly {
		return fmt.Sprint("outport ", p.Number)
	}
	number, known := p.InPort()
	if known {
		return fmt.Sprintf("inport %d and not out_port >= 0", number)
	}
	return "not in_port >= 0 and not out_port >= 0"
}

// Condition returns a filter that passes both directions of the connection.
func (c *ConnectionID) Condition() string { return Between(c.Client, c.Server, ipproto.TCP, true) }

// Condition returns a filter that passes the direction, and the reverse one if that is known.
func (d *QPDirection) Condition() string {
	ends := bothEnds("host", d.Src, d.Dst)
	hosts := strings.Join(ends[:], " and ")
	if d.SrcQP == 0 {
		return fmt.Sprintf("%s and roce_qp = %d", hosts, d.QP)
	}
	return fmt.Sprintf("%s and (roce_qp = %d or roce_qp = %d)", hosts, d.QP, d.SrcQP)
}

// Between returns a filter that passes both directions of a flow. To stay short, it also passes the rare flow
// between the same hosts that has the two ports the other way round.
func Between(a, b netip.AddrPort, proto uint8, hasPorts bool) string {
	conditions := []string{fmt.Sprint("proto = ", proto)}
	if proto == ipproto.TCP || proto == ipproto.UDP {
		conditions[0] = ipproto.Name(proto)
	}
	hosts := bothEnds("host", a.Addr(), b.Addr())
	ports := bothEnds("port", a.Port(), b.Port())
	for end := range hosts {
		conditions = append(conditions, hosts[end])
		if hasPorts {
			conditions = append(conditions, ports[end])
		}
	}
	return strings.Join(conditions, " and ")
}

// bothEnds returns two conditions that hold together if one end of a packet has each value.
func bothEnds[T comparable](word string, a, b T) [2]string {
	if a == b { // one end alone would meet both
		return [2]string{fmt.Sprintf("src %s %v", word, a), fmt.Sprintf("dst %s %v", word, b)}
	}
	return [2]string{fmt.Sprintf("%s %v", word, a), fmt.Sprintf("%s %v", word, b)}
}
