package filter

import (
	"fmt"
	"math"
	"net/netip"

	"github.com/ringtap/ringtap/internal/query/field"
	"github.com/ringtap/ringtap/internal/source/ipproto"
)

// Node is a condition on a record. A condition on a field that the record lacks is false.
type Node interface {
	// String writes the condition as Parse reads it.
	fmt.Stringer
	// compile returns the first of the condition's tests, which end by going to ifTrue or ifFalse.
	compile(ifTrue, ifFalse *test) *test
	// outcomes returns what the condition can come to, by what is known.
	outcomes(k known) outcomes
}

// Conditions that the parser needs in many places.
var (
	isIPv4   Node = Equal(field.IPVersion, 4)
	isIPv6   Node = Equal(field.IPVersion, 6)
	isICMP   Node = And{Left: hasProto(ipproto.ICMP), Right: isIPv4}
	isICMPv6 Node = And{Left: hasProto(ipproto.ICMPv6), Right: isIPv6}
)

func hasProto(proto uint64) Node { return Equal(field.Proto, proto) }

// never is false for every record.
type never struct{}

func (never) String() string                 { return "0 = 1" }
func (never) compile(_, ifFalse *test) *test { return ifFalse }

// And is true if both sides are.
type And struct{ Left, Right Node }

func (n And) String() string { return fmt.Sprintf("(%v and %v)", n.Left, n.Right) }

func (n And) compile(ifTrue, ifFalse *test) *test {
	return n.Left.compile(n.Right.compile(ifTrue, ifFalse), ifFalse)
}

// both is And, with a left side that may be nil for no condition.
func both(left, right Node) Node {
	if left == nil {
		return right
	}
	return And{Left: left, Right: right}
}

// Or is true if either side is.
type Or struct{ Left, Right Node }

func (n Or) String() string { return fmt.Sprintf("(%v or %v)", n.Left, n.Right) }

func (n Or) compile(ifTrue, ifFalse *test) *test {
	return n.Left.compile(ifTrue, n.Right.compile(ifTrue, ifFalse))
}

// Not is true if its operand is false.
type Not struct{ Operand Node }

func (n Not) String() string { return fmt.Sprintf("not %v", n.Operand) }

func (n Not) compile(ifTrue, ifFalse *test) *test { return n.Operand.compile(ifFalse, ifTrue) }

// Between is true if a number lies from Low through High.
type Between struct {
	Field     *field.Field
	Low, High uint64
}

// Equal is true if a number has one value.
func Equal(f *field.Field, value uint64) Between { return Between{Field: f, Low: value, High: value} }

// Known is true if a record has a value for a number.
func Known(f *field.Field) Between { return Between{Field: f, High: math.MaxUint64} }

func (n Between) String() string {
	switch {
	case n.High >= math.MaxUint32:
		return fmt.Sprintf("%s >= %d", n.Field.Name, n.Low)
	case n.Low == 0 && n.High > 0:
		return fmt.Sprintf("%s <= %d", n.Field.Name, n.High)
	case n.Low == n.High:
		return fmt.Sprintf("%s = %d", n.Field.Name, n.Low)
	}
	return fmt.Sprintf("(%[1]s >= %[2]d and %[1]s <= %[3]d)", n.Field.Name, n.Low, n.High)
}

func (n Between) compile(ifTrue, ifFalse *test) *test {
	return &test{
		ifTrue: ifTrue, ifFalse: ifFalse, field: n.Field,
		number: n.Field.Number, carriers: carriersOf(n.Field), mask: math.MaxUint64, low: n.Low, span: n.High - n.Low,
	}
}

// HasBits is true if all of Bits are set in a number.
type HasBits struct {
	Field *field.Field
	Bits  uint64
}

func (n HasBits) String() string { return fmt.Sprintf("%[1]s & %#[2]x = %#[2]x", n.Field.Name, n.Bits) }

func (n HasBits) compile(ifTrue, ifFalse *test) *test {
	return &test{
		ifTrue: ifTrue, ifFalse: ifFalse, field: n.Field,
		number: n.Field.Number, carriers: carriersOf(n.Field), mask: n.Bits, low: n.Bits,
	}
}

// InPrefix is true if an address lies in a prefix.
type InPrefix struct {
	Field  *field.Field
	Prefix netip.Prefix
}

func (n InPrefix) String() string { return fmt.Sprintf("%s net %v", n.Field.Name, n.Prefix) }

func (n InPrefix) compile(ifTrue, ifFalse *test) *test {
	return &test{ifTrue: ifTrue, ifFalse: ifFalse, field: n.Field, address: n.Field.Address, prefix: n.Prefix}
}
