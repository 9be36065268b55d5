package conf

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Keys says how to read each key of a map. Write them in lower case with
// underscores; a file may use upper case and dashes.
type Keys map[string]func(Node)

// Map reads a map. It reports a key that is unknown, given twice, or required and absent.
func (n Node) Map(keys Keys, required ...string) {
	if !n.IsMap() {
		n.Fail("keys are needed here, each followed by a colon and a space: %s", strings.Join(slices.Sorted(maps.Keys(keys)), ", "))
		return
	}
	seen := map[string]bool{}
	before := len(n.file.errs)
	n.readKeys(keys, seen, 0)
	for _, key := range required {
		if !seen[key] && len(n.file.errs) == before {
			n.Fail("%s is missing: add it", key)
		}
	}
}

// readKeys reads a map's own keys, and then those that it merges in with <<.
func (n Node) readKeys(keys Keys, seen map[string]bool, depth int) {
	const maxDepth = 16
	var merged []Node
	for pair := range slices.Chunk(n.yaml.Content, 2) {
		at := n.file.node("", pair[0])
		key := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(at.yaml.Value)), "-", "_")
		read := keys[key]
		switch {
		case at.yaml.Tag == "!!merge":
			merged = append(merged, n.file.node(key, pair[1]).List()...)
		case read == nil:
			at.Fail("unknown key %q: %s", at.yaml.Value, Suggest(key, slices.Sorted(maps.Keys(keys))))
		case !seen[key]:
			seen[key] = true
			read(n.file.node(key, pair[1]))
		case depth == 0:
			at.Fail("%s is given twice: take one out", key)
		}
	}
	for _, m := range merged {
		if m.yaml.Kind != yaml.MappingNode || depth == maxDepth {
			m.Fail("only a map can be merged, and not into itself")
			return
		}
		m.readKeys(keys, seen, depth+1)
	}
}

// Suggest names the choice nearest to a wrong word, or lists them all if none is near.
func Suggest(word string, choices []string) string {
	word = strings.ToLower(word[:min(len(word), 64)])
	best := ""
	least := len(word)/3 + 2
	for _, choice := range choices {
		d := distance(word, strings.ToLower(choice))
		if d < least {
			best = choice
			least = d
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of " + strings.Join(choices, ", ")
}

// distance counts the bytes to add, drop or change to get from a to b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// ParseUint reads a number from low through high: decimal even with leading
// zeros, or hexadecimal after 0x.
func ParseUint(s string, low, high uint64) (uint64, error) {
	base := 10
	digits, hex := strings.CutPrefix(strings.ToLower(strings.TrimSpace(s)), "0x")
	if hex {
		base = 16
	}
	v, err := strconv.ParseUint(digits, base, 64)
	if err != nil || v < low || v > high {
		return 0, fmt.Errorf("%q is not a whole number from %d to %d", s, low, high)
	}
	return v, nil
}

// Within returns a parser for the numbers from low through high.
func Within[T ~int | ~uint16 | ~uint32 | ~uint64](low, high T) func(string) (T, error) {
	return func(s string) (T, error) {
		n, err := ParseUint(s, uint64(low), uint64(high))
		return T(n), err
	}
}
