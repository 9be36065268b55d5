package query

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/query/field"
)

// Grouping is the columns whose values tell one group of records from another. An empty one makes one group of all.
type Grouping []GroupKey

// GroupKey is one column of a grouping.
type GroupKey struct {
	Field *field.Field
	// Prefix means that only the first Bits4 of an IPv4 address count, and the first Bits6 of an IPv6 address.
	Prefix       bool
	Bits4, Bits6 int
}

// defaultBits6 is IPv6's prefix length where only IPv4's is given: that of one subnet.
const defaultBits6 = 64

// GroupBy returns the grouping by whole columns.
func GroupBy(fields ...*field.Field) (g Grouping) {
	for _, f := range fields {
		g = append(g, GroupKey{Field: f})
	}
	return g
}

// GroupFields returns the columns that records can be grouped by.
func GroupFields() []*field.Field {
	all := slices.Concat(field.Columns, []*field.Field{field.IPVersion, field.Stream})
	return slices.DeleteFunc(all, func(f *field.Field) bool { return f.Type == field.Time })
}

// ParseGrouping reads column names with commas between them. An address can have
// one prefix length, as in src/24, or one for each IP version, as in src/24/48.
func ParseGrouping(text string) (Grouping, error) {
	var g Grouping
	for word := range strings.SplitSeq(text, ",") {
		key, err := parseGroupKey(strings.TrimSpace(word))
		if err != nil {
			return nil, err
		}
		if g.index(key.Field) >= 0 {
			return nil, fmt.Errorf("%s is there twice: name each column once", key.Field.Name)
		}
		g = append(g, key)
	}
	return g, nil
}

func parseGroupKey(word string) (key GroupKey, err error) {
	name, lengths, hasPrefix := strings.Cut(word, "/")
	key.Field, err = groupField(name)
	if err != nil || !hasPrefix {
		return key, err
	}
	if key.Field.Type != field.Address {
		return key, fmt.Errorf("%s is no address, and has no prefix: leave out the /", key.Field.Name)
	}

	length4, length6, hasBoth := strings.Cut(lengths, "/")
	if !hasBoth {
		length6 = strconv.Itoa(defaultBits6)
	}
	bits4, err4 := strconv.ParseUint(length4, 10, 8)
	bits6, err6 := strconv.ParseUint(length6, 10, 8)
	if err4 != nil || err6 != nil || bits4 > 32 || bits6 > 128 {
		const problem = "%q is no prefix: give up to 32 bits for IPv4 and then up to 128 for IPv6, as in %s/24/48"
		return key, fmt.Errorf(problem, word, key.Field.Name)
	}
	return GroupKey{Field: key.Field, Prefix: true, Bits4: int(bits4), Bits6: int(bits6)}, nil
}

func groupField(word string) (*field.Field, error) {
	name := strings.ReplaceAll(strings.ToLower(word), "-", "_")
	var names []string
	for _, f := range GroupFields() {
		if f.Name == name {
			return f, nil
		}
		names = append(names, f.Name)
	}
	switch name {
	case "":
		return nil, errors.New("a column's name is missing: give names with commas between them, as in src/24,dport")
	case field.WallTime.Name:
		return nil, errors.New("time makes no groups: `series` adds up each interval")
	}
	return nil, fmt.Errorf("%q is no column: %s", word, conf.Suggest(name, names))
}

// String returns the text that ParseGrouping reads.
func (g Grouping) String() string {
	var words []string
	for _, key := range g {
		word := key.Field.Name
		if key.Prefix {
			word += "/" + strconv.Itoa(key.Bits4)
		}
		if key.Prefix && key.Bits6 != defaultBits6 {
			word += "/" + strconv.Itoa(key.Bits6)
		}
		words = append(words, word)
	}
	return strings.Join(words, ",")
}

// index returns the place of a column, or -1.
func (g Grouping) index(f *field.Field) int {
	return slices.IndexFunc(g, func(key GroupKey) bool { return key.Field == f })
}

// bits returns how much of an address counts.
func (k GroupKey) bits() (bits4, bits6 int) {
	if k.Prefix {
		return k.Bits4, k.Bits6
	}
	return 32, 128
}

// coarser returns the grouping with a shorter prefix for key i, or else without that key.
func (g Grouping) coarser(i int) Grouping {
	g = slices.Clone(g)
	bits4, bits6 := g[i].bits()
	if g[i].Field.Type != field.Address || bits4 <= 8 {
		return slices.Delete(g, i, i+1)
	}
	g[i] = GroupKey{Field: g[i].Field, Prefix: true, Bits4: min(bits4-8, 16), Bits6: min(bits6/2, 32)}
	return g
}
