package filter

import (
	"fmt"
	"math"
	"net/netip"

	"github.com/ringtap/ringtap/internal/query/field"
)

// Node is a condition on a record. A condition on a field that the record lacks is false.
type Node interface {
	// String writes the condition in the names of the fields.
	fmt.Stringer
	// compile returns the first of the condition's tests, which end by going to ifTrue or ifFalse.
	compile(ifTrue, ifFalse *test) *test
}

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
	case n == Known(n.Field):
		return n.Field.Name
	case n.Low == n.High:
		return fmt.Sprintf("%s = %d", n.Field.Name, n.Low)
	}
	return fmt.Sprintf("%s in %d-%d", n.Field.Name, n.Low, n.High)
}

func (n Between) compile(ifTrue, ifFalse *test) *test {
	return &test{ifTrue: ifTrue, ifFalse: ifFalse, number: n.Field.Number, mask: math.MaxUint64, low: n.Low, span: n.High - n.Low}
}

// HasBits is true if all of Bits are set in a number.
type HasBits struct {
	Field *field.Field
	Bits  uint64
}

func (n HasBits) String() string { return fmt.Sprintf("%s has %#x", n.Field.Name, n.Bits) }

func (n HasBits) compile(ifTrue, ifFalse *test) *test {
	return &test{ifTrue: ifTrue, ifFalse: ifFalse, number: n.Field.Number, mask: n.Bits, low: n.Bits}
}

// InPrefix is true if an address lies in a prefix.
type InPrefix struct {
	Field  *field.Field
	Prefix netip.Prefix
}

func (n InPrefix) String() string { return fmt.Sprintf("%s in %v", n.Field.Name, n.Prefix) }

func (n InPrefix) compile(ifTrue, ifFalse *test) *test {
	return &test{ifTrue: ifTrue, ifFalse: ifFalse, address: n.Field.Address, prefix: n.Prefix}
}
