package filter

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file splits a filter's text into words, and points at the one that is wrong.

// Error points at the word that is wrong.
type Error struct {
	text    string
	at      word
	message string
}

func (e *Error) Error() string {
	const around = 40
	before := []rune(e.text[:e.at.offset])
	before = before[max(len(before)-around, 0):]
	after := []rune(e.text[e.at.offset:])
	after = after[:min(len(after), around)]

	width := max(min(utf8.RuneCountInString(e.at.text), around), 1)
	pointer := strings.Repeat(" ", len(before)) + strings.Repeat("^", width)
	return fmt.Sprintf("bad filter: %s\n  %s%s\n  %s", e.message, string(before), string(after), pointer)
}

type word struct {
	text   string // in lower case; empty at the end
	offset int
}

// A word has the characters of addresses, prefixes and ranges. So the colon of ip[2:2] is inside one.
var wordPattern = regexp.MustCompile(`[^\s()\[\]&|!=<>,]+|&&|\|\||[!=<>]=|\S`)

// words is a filter's words, and how far they have been read.
type words struct {
	text string
	list []word // the last one is the end
	next int
	err  *Error // the first mistake
}

func split(text string) words {
	blank := func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}
	w := words{text: strings.Map(blank, text)}
	for _, at := range wordPattern.FindAllStringIndex(w.text, -1) {
		w.list = append(w.list, word{text: strings.ToLower(w.text[at[0]:at[1]]), offset: at[0]})
	}
	w.list = append(w.list, word{offset: len(w.text)})
	return w
}

// peek returns the next word. It is empty at the end, and after a mistake.
func (w *words) peek() string { return w.peekAt(0) }

func (w *words) peekAt(ahead int) string {
	if w.err != nil {
		return ""
	}
	return w.list[min(w.next+ahead, len(w.list)-1)].text
}

// take reads the next word if it is one of the choices. Otherwise it returns "".
func (w *words) take(choices ...string) string {
	next := w.peek()
	if !slices.Contains(choices, next) {
		return ""
	}
	w.next++
	return next
}

func (w *words) expect(wanted string) {
	if w.take(wanted) == "" {
		w.fail("%s is missing here: add it", wanted)
	}
}

// fail notes a mistake at the next word, unless there has been one already.
func (w *words) fail(format string, args ...any) {
	if w.err == nil {
		w.err = &Error{text: w.text, at: w.list[min(w.next, len(w.list)-1)], message: fmt.Sprintf(format, args...)}
	}
}

// value reads the next word with parse. If that refuses it, the mistake says what was expected.
func value[T any](p *parser, expected string, parse func(string) (T, bool)) T {
	v, ok := parse(p.peek())
	switch {
	case p.peek() == "":
		p.fail("it ends early: add %s", expected)
	case !ok:
		p.fail("%q is not %s", p.peek(), expected)
	default:
		p.next++
	}
	return v
}
