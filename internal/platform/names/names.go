// Package names says how switches, collectors and streams are named.
package names

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ringtap/ringtap/store"
)

// Epoch writes an epoch as logs, tables and file names show it.
func Epoch(epoch uint32) string { return fmt.Sprintf("%08x", epoch) }

// Check reports whether a switch or collector may be called name.
func Check(name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return errors.New("a name is needed")
	case len(name) > store.MaxSwitchName:
		return fmt.Errorf("a name of %d bytes is too long: the limit is %d", len(name), store.MaxSwitchName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unprintable):
		return fmt.Errorf("the name %q has a character that does not print: take it out", name)
	}
	return nil
}

// unprintable spares the zero-width joiners, which some scripts and emoji need.
func unprintable(r rune) bool { return !unicode.IsPrint(r) && !unicode.Is(unicode.Join_Control, r) }
