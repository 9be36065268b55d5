package query

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// variedRecords returns records among which each column has several values, and each optional one also has none.
func variedRecords(t *testing.T, random *rand.Rand) (records []store.Record) {
	var packets []sentPacket
	for i := range 400 {
		p := randomPacket(random)
		p.switchName = "leaf"
		p.time = sentStart.UnixNano() + int64(i)
		switch random.IntN(8) {
		case 0:
			p.raw = testkit.IPv4(1, 2, 1, 0, []byte{byte(random.IntN(12)), byte(random.IntN(3)), 0, 0, 0, 0, 0, 0})
		case 1:
			flags := byte(random.Uint32())
			p.raw = testkit.IPv4(1, 2, 6, 0, testkit.TCP(uint16(79+random.IntN(3)), 80, random.Uint32(), random.Uint32(), flags, nil, i%3))
			p.raw[1] = byte(random.Uint32())
		case 2:
			p.raw = testkit.IPv4(1, 2, 17, 0, testkit.UDP(49152, 4791, 0))
		}
		packets = append(packets, p)
	}
	_, err := scan.Batches(t.Context(), storeSent(t, packets, 100, true), scan.Scope{}, func(b *store.Batch) error {
		for i := range b.Len() {
			records = append(records, *b.Record(i))
		}
		return nil
	})
	testkit.Check(t, err)

	for i := range records {
		r := &records[i]
		_, port, _ := r.Ports()
		if port == 4791 {
			opcode := []byte{0x04, 0x0a, 0x11, 0x81, 0xff}[random.IntN(5)]
			r.SetRoCE(testkit.RoCE(opcode, 28, 12, 0)[:12], random.Uint32())
		}
	}
	return records
}

// valueIn reads a record's value without the code that makes groups.
func valueIn(key GroupKey, r *store.Record) Value {
	if key.Field.Type != field.Address {
		number, known := key.Field.Number(r)
		if !known {
			return Value{}
		}
		return Value{Known: true, Number: number}
	}
	address := key.Field.Address(r)
	bits, bits6 := key.bits()
	if address.Is6() {
		bits = bits6
	}
	return Value{Known: address.IsValid(), Prefix: netip.PrefixFrom(address, bits).Masked()}
}

func mustParse(t *testing.T, text string) filter.Filter {
	t.Helper()
	return filtered(t, text).Filter
}

func TestAGroupsConditionPassesJustItsRecords(t *testing.T) {
	keys := GroupBy(GroupFields()...)
	for _, text := range []string{"src/24", "dst/17/57", "src/0/0", "dst/32/128", "src/8/100", "tunnel_src/25/127", "tunnel_dst/8"} {
		g, err := ParseGrouping(text)
		testkit.Check(t, err)
		keys = append(keys, g...)
	}
	var records []store.Record
	for seed := range uint64(2) {
		records = append(records, variedRecords(t, rand.New(rand.NewPCG(seed, 17)))...)
	}

	for _, key := range keys {
		t.Run(Grouping{key}.String(), func(t *testing.T) {
			if key.Field.Number == nil && key.Field.Address == nil {
				if key.Condition(Value{Known: true}) != "" {
					t.Error("it has a condition, and no filter tests the column")
				}
				return
			}
			values := map[Value]bool{}
			for i := range records {
				values[valueIn(key, &records[i])] = true
			}
			if len(values) == 1 && values[Value{}] {
				t.Error("no record has a value")
			}
			for v := range values {
				wantJust(t, key.Condition(v), records, func(r *store.Record) bool { return valueIn(key, r) == v })
			}
		})
	}
}

// wantJust checks a condition alone, after `not`, and after `and`.
func wantJust(t *testing.T, condition string, records []store.Record, belongs func(*store.Record) bool) {
	t.Helper()
	alone := mustParse(t, condition)
	hidden := mustParse(t, "not "+condition)
	joined := mustParse(t, "udp and "+condition)
	for i := range records {
		r := &records[i]
		want := belongs(r)
		if alone.Match(r) != want || hidden.Match(r) == want || joined.Match(r) != (want && r.Proto() == 17) {
			t.Fatalf("%q of record %d is %v, its opposite %v, and after udp %v",
				condition, i, alone.Match(r), hidden.Match(r), joined.Match(r))
		}
	}
}

func TestTheConditionOfAFlowPassesBothOfItsDirections(t *testing.T) {
	records := variedRecords(t, rand.New(rand.NewPCG(1, 19)))
	endsOf := func(r *store.Record) []netip.AddrPort {
		src, dst, hasPorts := r.Ports()
		if !hasPorts {
			src, dst = 0, 0
		}
		ends := []netip.AddrPort{netip.AddrPortFrom(r.Src(), src), netip.AddrPortFrom(r.Dst(), dst)}
		slices.SortFunc(ends, netip.AddrPort.Compare)
		return ends
	}
	for i := range records {
		example := &records[i]
		ends := endsOf(example)
		_, _, hasPorts := example.Ports()
		condition := Between(ends[0], ends[1], example.Proto(), hasPorts)
		parsed := mustParse(t, condition)
		swapped := []netip.AddrPort{netip.AddrPortFrom(ends[0].Addr(), ends[1].Port()), netip.AddrPortFrom(ends[1].Addr(), ends[0].Port())}
		for j := range records {
			r := &records[j]
			want := r.Proto() == example.Proto() && slices.Equal(endsOf(r), ends)
			isSwapped := !want && slices.Equal(endsOf(r), swapped)
			if parsed.Match(r) != want && !isSwapped {
				t.Fatalf("%q is %v of %v", condition, !want, endsOf(r))
			}
		}
	}
}

func TestThePortsConditionPassesThePacketsThatGoByIt(t *testing.T) {
	ip := testkit.IPv4(1, 2, 17, 0, nil)
	var records [5]store.Record
	for i, f := range []store.Fields{
		{InPort: 1, OutPort: 2}, {InPort: 2, OutPort: 1}, {InPort: 1, TapOnly: true}, {TapOnly: true}, {TapOnly: true},
	} {
		f.IPHeader = ip
		records[i].Set(&f)
	}
	records[4].SetSoftware(store.Software{NoInPort: true, FrameLen: 60})
	for i := range records {
		condition := portOf("leaf", &records[i]).Condition()
		for j := range records {
			if mustParse(t, condition).Match(&records[j]) != (i == j) {
				t.Errorf("%q is the condition of record %d, and is wrong of record %d", condition, i, j)
			}
		}
	}
}
