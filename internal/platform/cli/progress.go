package cli

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

// Progress is a line on standard error that is written over. Off a terminal it shows nothing.
type Progress struct{ shown bool }

// OnTerminal reports whether progress would be seen.
func OnTerminal() bool { return term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb" }

// Show replaces the line.
func (p *Progress) Show(text string) {
	if !OnTerminal() {
		return
	}
	line := []rune(text)
	width, _, err := term.GetSize(int(os.Stderr.Fd()))
	if err == nil && width > 1 {
		line = line[:min(len(line), width-1)]
	}
	fmt.Fprintf(os.Stderr, "\r%s\x1b[K", string(line))
	p.shown = true
}

// Clear takes the line away.
func (p *Progress) Clear() {
	if p.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		p.shown = false
	}
}

// Bar draws how much of a whole is done.
func Bar(done, whole float64) string {
	const width = 20
	filled := int(min(done/whole, 1) * width)
	return "[" + strings.Repeat("#", filled) + strings.Repeat(".", width-filled) + "]"
}
