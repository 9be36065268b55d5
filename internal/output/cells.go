package output

import (
	"encoding/json"
	"net/netip"
	"strconv"
	"time"
)

// cells appends rows to a buffer, cell by cell. For JSON and CSV it allocates nothing.
type cells struct {
	format Format
	isJSON bool
	before []string // what comes before each cell of a row
	text   []byte
	column int // of the next cell

	// The last user's text and the last time are likely to come again.
	userText, escaped string
	second            int64
	secondText        []byte
}

func newCells(format Format, columns []string) cells {
	c := cells{format: format, isJSON: format == JSON || format == JSONL}
	for i, name := range columns {
		var before string
		switch {
		case c.isJSON && i == 0:
			before = `{"` + name + `":`
		case c.isJSON:
			before = `,"` + name + `":`
		case i == 0:
		case format == Table:
			before = "\t"
		default:
			before = ","
		}
		c.before = append(c.before, before)
	}
	return c
}

// start returns the text with the next cell begun.
func (c *cells) start() []byte {
	before := c.before[c.column]
	c.column++
	if len(before) == 1 {
		return append(c.text, before[0]) // faster than a copy
	}
	return append(c.text, before...)
}

// quote opens or closes a string, in the formats that have quotes.
func (c *cells) quote(text []byte) []byte {
	if c.isJSON {
		return append(text, '"')
	}
	return text
}

func (c *cells) null() {
	c.text = c.start()
	if c.isJSON {
		c.text = append(c.text, "null"...)
	} else if c.format == Table {
		c.text = append(c.text, '-')
	}
}

func (c *cells) number(n uint64) { c.text = strconv.AppendUint(c.start(), n, 10) }

func (c *cells) optional(n uint64, known bool) {
	if known {
		c.number(n)
	} else {
		c.null()
	}
}

// duration prints ns for programs.
func (c *cells) duration(d time.Duration) {
	if c.format == Table {
		c.word(d.String())
	} else {
		c.number(uint64(d))
	}
}

func (c *cells) json(v any) {
	encoded, _ := json.Marshal(v) // only plain values come here
	c.text = append(c.start(), encoded...)
}

// word prints text of our own, which needs no escaping.
func (c *cells) word(s string) {
	text := c.quote(c.start())
	text = append(text, s...)
	c.text = c.quote(text)
}

func (c *cells) address(a netip.Addr) {
	text := c.quote(c.start())
	text = a.AppendTo(text)
	c.text = c.quote(text)
}

// time prints RFC 3339 in UTC, always with nine digits after the point.
func (c *cells) time(unixNano int64) {
	t := time.Unix(0, unixNano).UTC()
	if c.secondText == nil || t.Unix() != c.second {
		c.second = t.Unix()
		c.secondText = t.AppendFormat(c.secondText[:0], "2006-01-02T15:04:05")
	}
	text := c.quote(c.start())
	text = append(text, c.secondText...)

	// A leading 1 keeps the zeros, and then gives way to the point.
	point := len(text)
	text = strconv.AppendInt(text, 1e9+int64(t.Nanosecond()), 10)
	text[point] = '.'
	c.text = c.quote(append(text, 'Z'))
}

// escapedText prints text that a user chose.
func (c *cells) escapedText(s string) {
	if s != c.userText || c.escaped == "" {
		c.userText = s
		c.escaped = c.format.escape(s)
	}
	c.text = append(c.start(), c.escaped...)
}

func (c *cells) endRow() {
	if c.isJSON {
		c.text = append(c.text, '}')
	}
	c.text = append(c.text, '\n')
	c.column = 0
}
