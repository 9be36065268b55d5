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
	hosts := fmt.Sprintf("host %v and host %v", d.Src, d.Dst)
	if d.SrcQP == 0 {
		return fmt.Sprintf("%s and roce_qp = %d", hosts, d.QP)
	}
	return fmt.Sprintf("%s and (roce_qp = %d or roce_qp = %d)", hosts, d.QP, d.SrcQP)
}

// Between returns a filter that passes both directions of a flow.
func Between(a, b netip.AddrPort, proto uint8, hasPorts bool) string {
	conditions := []string{fmt.Sprint("proto = ", proto)}
	if proto == ipproto.TCP || proto == ipproto.UDP {
		conditions[0] = ipproto.Name(proto)
	}
	for _, end := range []netip.AddrPort{a, b} {
		conditions = append(conditions, fmt.Sprint("host ", end.Addr()))
		if hasPorts {
			conditions = append(conditions, fmt.Sprint("port ", end.Port()))
		}
	}
	return strings.Join(conditions, " and ")
}
