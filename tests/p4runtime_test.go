package tests

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	p4 "github.com/p4lang/p4runtime/go/p4/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/p4rt"
	"github.com/ringtap/ringtap/internal/softswitch"
	"github.com/ringtap/ringtap/p4src"
)

func (h host) dial(address string) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (c net.Conn, err error) {
			err = h.ns.Do(func() error {
				c, err = net.Dial("tcp", address)
				return err
			})
			return c, err
		}))
	check(h.T, err)
	h.Cleanup(func() { _ = conn.Close() })
	return conn
}

// interrogate sends a P4Runtime server good and bad requests, and returns the code of each answer.
func interrogate(t *testing.T, conn *grpc.ClientConn) string {
	var log strings.Builder
	note := func(what string, err error) {
		code := status.Code(err)
		e, ok := errors.AsType[*p4rt.UpdateError](err)
		if ok {
			code = e.Code
		}
		fmt.Fprintf(&log, "%s: %v\n", what, code)
	}
	ctx := t.Context()
	bid := func(election uint64) *p4rt.Client {
		c := p4rt.NewClient(conn, p4rt.Identity{Election: election})
		_, err := c.Arbitrate(ctx)
		primary, _ := c.Primary()
		note(fmt.Sprint("bid ", election, ", primary ", primary), err)
		return c
	}
	client := bid(5)
	backup := bid(4)
	bid(5) // an election id that is taken
	info, json := p4src.V1Model()
	schema, config := p4rt.Schema{Info: info}, &p4.ForwardingPipelineConfig{P4Info: info, P4DeviceConfig: json}
	write := func(what string, kind p4.Update_Type, entity *p4.Entity) {
		_, err := client.Write(ctx, p4rt.Update{Type: kind, Entity: entity})
		note(what, err)
	}
	read := func(what string, entity *p4.Entity) {
		found, err := client.Read(ctx, entity)
		note(fmt.Sprint("read ", what, ", found ", len(found)), err)
	}
	entry := func(e p4rt.Entry, change func(*p4.TableEntry)) *p4.Entity {
		message, err := schema.Encode(e)
		check(t, err)
		if change != nil {
			change(message)
		}
		return p4rt.TableEntity(message)
	}
	forward := p4rt.Entry{
		Table: p4src.Forward, Match: map[string]p4rt.Match{"in_port": p4rt.Equal("\x01")},
		Action: p4src.SetPort, Params: map[string]p4rt.Value{"port": "\x02"},
	}
	rule := p4rt.Entry{
		Table: p4src.Watchlist, Priority: 1, Action: p4src.Watch,
		Match: map[string]p4rt.Match{"proto": p4rt.Equal("\x06"), "dport": p4rt.Between("\x01", "\x09")},
	}

	write("write with no pipeline", p4.Update_INSERT, entry(forward, nil))
	read("with no pipeline", p4rt.TableEntity(new(p4.TableEntry)))
	note("pipeline from the backup", backup.SetPipeline(ctx, config))
	note("pipeline", client.SetPipeline(ctx, config))
	_, err := backup.Write(ctx, p4rt.Update{Type: p4.Update_INSERT, Entity: entry(forward, nil)})
	note("write from the backup", err)
	write("modify what is absent", p4.Update_MODIFY, entry(forward, nil))
	write("delete what is absent", p4.Update_DELETE, entry(forward, nil))
	write("no type", p4.Update_UNSPECIFIED, entry(forward, nil))

	action := func(e *p4.TableEntry) *p4.Action { return e.GetAction().GetAction() }
	for _, c := range []struct {
		what   string
		base   p4rt.Entry
		change func(*p4.TableEntry)
	}{
		{"unknown table", forward, func(e *p4.TableEntry) { e.TableId += 100 }},
		{"no key", forward, func(e *p4.TableEntry) { e.Match = nil }},
		{"key twice", forward, func(e *p4.TableEntry) { e.Match = append(e.Match, e.Match[0]) }},
		{"unknown field", rule, func(e *p4.TableEntry) { e.Match[0].FieldId = 99 }},
		{"key too wide", forward, func(e *p4.TableEntry) { e.Match[0].GetExact().Value = []byte{2, 0} }},
		{"wrong kind of match", rule, func(e *p4.TableEntry) { e.Match[0].FieldMatchType = e.Match[1].FieldMatchType }},
		{"priority in an exact table", forward, func(e *p4.TableEntry) { e.Priority = 1 }},
		{"no priority", rule, func(e *p4.TableEntry) { e.Priority = 0 }},
		{"zero mask", rule, func(e *p4.TableEntry) {
			m := e.Match[0].GetTernary()
			m.Value, m.Mask = []byte{0}, []byte{0}
		}},
		{"value outside its mask", rule, func(e *p4.TableEntry) { e.Match[0].GetTernary().Mask = []byte{1} }},
		{"falling range", rule, func(e *p4.TableEntry) { e.Match[1].GetRange().Low = []byte{10} }},
		{"no action", forward, func(e *p4.TableEntry) { e.Action = nil }},
		{"another table's action", rule, func(e *p4.TableEntry) {
			action(e).ActionId = schema.Action(p4src.TapOnly).GetPreamble().GetId()
		}},
		{"default-only action", forward, func(e *p4.TableEntry) {
			e.TableId = schema.Table(p4src.TapPorts).GetPreamble().GetId()
			action(e).ActionId, action(e).Params = schema.Action("NoAction").GetPreamble().GetId(), nil
		}},
		{"no parameter", forward, func(e *p4.TableEntry) { action(e).Params = nil }},
		{"parameter too wide", forward, func(e *p4.TableEntry) { action(e).Params[0].Value = []byte{2, 0} }},
		{"idle timeout", forward, func(e *p4.TableEntry) { e.IdleTimeoutNs = 1e9 }},
		{"default entry", forward, func(e *p4.TableEntry) { e.Match, e.IsDefaultAction = nil, true }},
		{"leading zeros", forward, func(e *p4.TableEntry) { e.Match[0].GetExact().Value = []byte{0, 1} }},
		{"twice", forward, nil},
		{"rule", rule, nil},
	} {
		write("insert: "+c.what, p4.Update_INSERT, entry(c.base, c.change))
	}
	write("change a constant default", p4.Update_MODIFY, entry(forward, func(e *p4.TableEntry) { e.Match, e.IsDefaultAction = nil, true }))
	read("all tables", p4rt.TableEntity(new(p4.TableEntry)))
	read("one entry", entry(forward, func(e *p4.TableEntry) { e.Action = nil }))
	write("delete by key", p4.Update_DELETE, entry(rule, func(e *p4.TableEntry) { e.Action = nil }))

	session := func(id uint32, length int32) *p4.Entity {
		replicas := []*p4.Replica{p4rt.NewReplica(3)}
		return p4rt.SessionEntity(&p4.CloneSessionEntry{SessionId: id, PacketLengthBytes: length, Replicas: replicas})
	}
	write("session 0", p4.Update_INSERT, session(0, 0))
	write("session with a length", p4.Update_INSERT, session(7, 100))
	write("session", p4.Update_INSERT, session(8, 0))
	write("session twice", p4.Update_INSERT, session(8, 0))
	write("modify an absent session", p4.Update_MODIFY, session(9, 0))
	read("a session", session(8, 0))
	read("an absent session", session(9, 0))

	meter := &p4.MeterEntry{MeterId: schema.Meter(p4src.RateCap).GetPreamble().GetId(), Index: new(p4.Index)}
	write("insert a meter", p4.Update_INSERT, p4rt.MeterEntity(meter))
	write("reset a meter", p4.Update_MODIFY, p4rt.MeterEntity(meter))
	sent := schema.Counter(p4src.Sent).GetPreamble().GetId()
	read("a counter", p4rt.CounterEntity(&p4.CounterEntry{CounterId: sent}))
	read("a negative cell", p4rt.CounterEntity(&p4.CounterEntry{CounterId: sent, Index: &p4.Index{Index: -1}}))
	register := &p4.RegisterEntry{RegisterId: info.GetRegisters()[0].GetPreamble().GetId()}
	read("a register", &p4.Entity{Entity: &p4.Entity_RegisterEntry{RegisterEntry: register}})
	note("pipeline again", client.SetPipeline(ctx, config))
	read("all tables after that", p4rt.TableEntity(new(p4.TableEntry)))
	return log.String()
}

func TestBMv2sAnswersAreTheGoldenOnes(t *testing.T) {
	testkit.Want(t, lab.CheckBMv2())
	h := newHost(t)
	h.startSwitch("bmv2", 0)
	golden(t, "p4runtime.txt", interrogate(t, h.dial(switchAddress)), true)
}

func TestSoftSwitchIsAsStrictAsBMv2(t *testing.T) {
	h := host{T: t}
	address := h.listen(func(s *grpc.Server) { softswitch.New(new(recorder)).Register(s, 0) })
	golden(t, "p4runtime.txt", interrogate(t, h.dial(address)), false)
}
