package filter

import "fmt"

// MaxLength is the longest expression, in bytes.
const MaxLength = 16 << 10

const maxDepth = 64

type parser struct {
	words
	depth int
	last  *qualifiers // of the last primitive, for "port 80 or 443"
}

// Parse reads and compiles an expression. An empty one passes every record.
func Parse(text string) (Filter, error) {
	if len(text) > MaxLength {
		const remedy = "join hosts into nets, and ports into ranges"
		return Filter{}, fmt.Errorf("the filter has %d bytes, and the limit is %d: %s", len(text), MaxLength, remedy)
	}
	p := &parser{words: split(text)}
	if p.peek() == "" {
		return Filter{}, nil
	}

	tree := p.expression()
	if p.peek() == ")" {
		p.fail("this bracket closes nothing: take it out")
	} else if p.peek() != "" {
		p.fail("%q cannot follow here: put and or or before it", p.peek())
	}
	if p.err != nil {
		return Filter{}, p.err
	}
	return Compile(tree), nil
}

// expression reads terms joined by "and" and "or". As in tcpdump, the two have one precedence and group from the left.
func (p *parser) expression() Node {
	tree := p.term()
	for {
		switch p.take("and", "&&", "or", "||") {
		case "and", "&&":
			tree = And{Left: tree, Right: p.term()}
		case "or", "||":
			tree = Or{Left: tree, Right: p.term()}
		default:
			return tree
		}
	}
}

func (p *parser) term() Node {
	p.descend()
	defer p.ascend()
	switch {
	case p.startsComparison():
		return p.comparison()
	case p.take("not", "!") != "":
		return Not{Operand: p.term()}
	case p.take("(") != "":
		inner := p.expression()
		p.expect(")")
		return inner
	}
	return p.primitive()
}

// descend goes one level deeper. Too deep is a mistake, after which there are no more words to go deeper by.
func (p *parser) descend() {
	p.depth++
	if p.depth > maxDepth {
		p.fail("it nests deeper than %d: flatten it", maxDepth)
	}
}

func (p *parser) ascend() { p.depth-- }
