package filter

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file reads a filter's text word by word, and points at the word that is wrong.

// Error is a mistake in a filter.
type Error struct {
	// Text is the filter, and Text[Start:End] the word that is wrong. That is empty if the filter ends too early.
	Text       string
	Start, End int
	// Message gives the cause and the remedy.
	Message string
}

func (e *Error) Error() string {
	const around = 40
	before := []rune(strings.Map(blankToSpace, e.Text[:e.Start]))
	before = before[max(len(before)-around, 0):]
	after := []rune(strings.Map(blankToSpace, e.Text[e.Start:]))
	after = after[:min(len(after), around)]

	width := max(min(utf8.RuneCountInString(e.Text[e.Start:e.End]), around), 1)
	pointer := strings.Repeat(" ", len(before)) + strings.Repeat("^", width)
	return fmt.Sprintf("bad filter: %s\n  %s%s\n  %s", e.Message, string(before), string(after), pointer)
}

func isBlank(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }

func blankToSpace(r rune) rune {
	if isBlank(r) {
		return ' '
	}
	return r
}

const (
	// punctuation ends any word.
	punctuation = "()[]&|!=<>,"
	// arithmeticPunctuation ends a word in a comparison. Elsewhere its characters are parts of addresses, prefixes and ranges.
	arithmeticPunctuation = punctuation + "+-*/%^:"
)

var twoCharacterWords = []string{"&&", "||", "!=", "==", "<=", ">=", "<<", ">>"}

type word struct {
	text       string // in lower case; empty at the end
	start, end int
}

// words is a filter's text, and how far it has been read. A copy can read ahead.
type words struct {
	text         string
	at           int
	inArithmetic bool
	err          *Error // the first mistake
}

// next returns the next word. It is empty at the end, and after a mistake.
func (w *words) next() word {
	rest := strings.TrimLeftFunc(w.text[w.at:], isBlank)
	start := len(w.text) - len(rest)
	if w.err != nil || rest == "" {
		return word{start: start, end: start}
	}
	size := w.wordSize(rest)
	return word{text: strings.ToLower(rest[:size]), start: start, end: start + size}
}

func (w *words) wordSize(rest string) int {
	if len(rest) >= 2 && slices.Contains(twoCharacterWords, rest[:2]) {
		return 2
	}
	if !w.inArithmetic {
		return max(sizeBefore(rest, punctuation), 1)
	}
	size := sizeBefore(rest, arithmeticPunctuation)
	startsName := slices.Contains(constantPrefixes, strings.ToLower(rest[:size])) && strings.HasPrefix(rest[size:], "-")
	if startsName {
		return size + 1 + sizeBefore(rest[size+1:], arithmeticPunctuation)
	}
	return max(size, 1)
}

// sizeBefore returns how many bytes come before the first blank, or the first of some characters.
func sizeBefore(s, ends string) int {
	size := strings.IndexFunc(s, func(r rune) bool { return isBlank(r) || strings.ContainsRune(ends, r) })
	if size < 0 {
		return len(s)
	}
	return size
}

func (w *words) peek() string { return w.next().text }

// peekSecond returns the word after the next.
func (w *words) peekSecond() string {
	ahead := *w
	ahead.skip()
	return ahead.peek()
}

func (w *words) skip() { w.at = w.next().end }

// take reads the next word if it is one of the choices. Otherwise it returns "".
func (w *words) take(choices ...string) string {
	next := w.next()
	if !slices.Contains(choices, next.text) {
		return ""
	}
	w.at = next.end
	return next.text
}

func (w *words) expect(wanted string) {
	if w.take(wanted) == "" {
		w.fail("%s is missing here: add it", wanted)
	}
}

// fail notes a mistake at the next word, unless there has been one already.
func (w *words) fail(format string, args ...any) {
	next := w.next()
	w.failBetween(next.start, next.end, format, args...)
}

// failSince notes a mistake in the words that have been read from one on.
func (w *words) failSince(first word, format string, args ...any) {
	w.failBetween(first.start, w.at, format, args...)
}

func (w *words) failBetween(start, end int, format string, args ...any) {
	if w.err == nil {
		w.err = &Error{Text: w.text, Start: start, End: end, Message: fmt.Sprintf(format, args...)}
	}
}

// value reads the next word with parse. If that refuses it, the mistake says what was expected.
func value[T any](p *parser, expected string, parse func(string) (T, bool)) T {
	next := p.peek()
	v, ok := parse(next)
	switch {
	case next == "":
		p.fail("it ends early: add %s", expected)
	case !ok && isBadOctal(next):
		p.fail("%q is not %s: a leading 0 makes a number octal", next, expected)
	case !ok:
		p.fail("%q is not %s", next, expected)
	default:
		p.skip()
	}
	return v
}
