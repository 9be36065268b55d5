package names

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Printable makes text from another program safe to show on one line of a terminal.
// It writes each character that does not print as Go would, such as \x1b or \n.
func Printable(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		character := text[:size]
		text = text[size:]

		invalid := r == utf8.RuneError && size == 1
		if invalid || unprintable(r) {
			character = strings.Trim(strconv.Quote(character), `"`)
		}
		out.WriteString(character)
	}
	return out.String()
}
