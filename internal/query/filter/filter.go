// Package filter chooses records by an expression in tcpdump's habit.
package filter

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ringtap/ringtap/store"
)

// MaxLength is the longest expression, in bytes.
const MaxLength = 16 << 10

const maxDepth = 64

// Filter reports whether a record is wanted. It is safe for concurrent use.
type Filter func(*store.Record) bool

// Error points at the word that is wrong.
type Error struct {
	text    string
	at      token
	message string
}

func (e *Error) Error() string {
	const around = 40
	before, after := []rune(e.text[:e.at.offset]), []rune(e.text[e.at.offset:])
	before, after = before[max(len(before)-around, 0):], after[:min(len(after), around)]
	width := max(min(utf8.RuneCountInString(e.at.text), around), 1)
	return fmt.Sprintf("bad filter: %s\n  %s%s\n  %s%s", e.message, string(before), string(after), strings.Repeat(" ", len(before)), strings.Repeat("^", width))
}

type token struct {
	text   string // in lower case; empty at the end
	offset int
}

// A word has the characters of addresses, prefixes and ranges. So the colon of ip[2:2] is inside one.
var tokens = regexp.MustCompile(`[^\s()\[\]&|!=<>,]+|&&|\|\||[!=<>]=|\S`)

type parser struct {
	text   string
	tokens []token
	next   int
	depth  int
	err    *Error
	last   *qualifiers // of the last primitive, for "port 80 or 443"
}

// Parse compiles an expression. An empty one gives a nil Filter.
func Parse(text string) (Filter, error) {
	if len(text) > MaxLength {
		return nil, fmt.Errorf("the filter has %d bytes, and the limit is %d: join hosts into nets, and ports into ranges", len(text), MaxLength)
	}
	p := &parser{text: strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)}
	for _, at := range tokens.FindAllStringIndex(p.text, -1) {
		p.tokens = append(p.tokens, token{strings.ToLower(p.text[at[0]:at[1]]), at[0]})
	}
	if len(p.tokens) == 0 {
		return nil, nil
	}
	p.tokens = append(p.tokens, token{offset: len(p.text)})
	f := p.expression()
	if p.peek() == ")" {
		p.fail("this bracket closes nothing: take it out")
	} else if p.peek() != "" {
		p.fail("%q cannot follow here: put and or or before it", p.peek())
	}
	if p.err != nil {
		return nil, p.err
	}
	return f, nil
}

// peek returns the next word. After a mistake it is always the end.
func (p *parser) peek() string { return p.peekAt(0) }

func (p *parser) peekAt(ahead int) string {
	if p.err != nil {
		return ""
	}
	return p.tokens[min(p.next+ahead, len(p.tokens)-1)].text
}

// take passes the next word if it is one of words, and returns it.
func (p *parser) take(words ...string) string {
	word := p.peek()
	if word == "" || !slices.Contains(words, word) {
		return ""
	}
	p.next++
	return word
}

// fail points at the next word, unless there has been a mistake already.
func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = &Error{p.text, p.tokens[min(p.next, len(p.tokens)-1)], fmt.Sprintf(format, args...)}
	}
}

// value passes the next word if parse takes it.
func value[T any](p *parser, what string, parse func(string) (T, bool)) (v T) {
	v, ok := parse(p.peek())
	switch {
	case p.peek() == "":
		p.fail("it ends early: add %s", what)
	case !ok:
		p.fail("%q is not %s", p.peek(), what)
	default:
		p.next++
	}
	return v
}

// expression gives and and or the same precedence, from the left, as tcpdump does.
func (p *parser) expression() Filter {
	f := p.term()
	for {
		switch p.take("and", "&&", "or", "||") {
		case "and", "&&":
			f = both(f, p.term())
		case "or", "||":
			f = either(f, p.term())
		default:
			return f
		}
	}
}

func (p *parser) term() Filter {
	defer func() { p.depth-- }()
	if p.depth++; p.depth > maxDepth {
		p.fail("it nests deeper than %d: flatten it", maxDepth)
		return nil
	}
	switch {
	case p.startsComparison():
		return p.comparison()
	case p.take("not", "!") != "":
		f := p.term()
		return func(r *store.Record) bool { return !f(r) }
	case p.take("(") != "":
		f := p.expression()
		p.expect(")")
		return f
	}
	return p.primitive()
}

func (p *parser) expect(word string) {
	if p.take(word) == "" {
		p.fail("%s is missing here: add it", word)
	}
}

// both takes nil for a filter that passes everything.
func both(a, b Filter) Filter {
	if a == nil {
		return b
	}
	return func(r *store.Record) bool { return a(r) && b(r) }
}

func either(a, b Filter) Filter { return func(r *store.Record) bool { return a(r) || b(r) } }
