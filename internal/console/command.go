package console

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/query/scan"
)

// command returns the command line that asks about a scope. Its times are exact, so it gives the same answer later on.
func (c *Console) command(name string, sources []string, scope *scan.Scope, flags ...string) string {
	words := slices.Concat([]string{c.config.Program, name}, sources)
	if !scope.From.IsZero() {
		words = append(words, "--since", scope.From.UTC().Format(time.RFC3339Nano))
	}
	if !scope.To.IsZero() {
		words = append(words, "--until", scope.To.UTC().Format(time.RFC3339Nano))
	}
	for _, switchName := range scope.Switches {
		words = append(words, "--switch", switchName)
	}
	words = append(words, flags...)
	if !scope.Filter.PassesAll() {
		words = append(words, "--filter", scope.Filter.String())
	}
	for i, word := range words {
		words[i] = shellWord(word)
	}
	return strings.Join(words, " ")
}

// listItem quotes a text for a flag that takes a list, and reads it as a line of CSV.
func listItem(text string) string {
	if !strings.ContainsAny(text, `,"`) {
		return text
	}
	return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:,+-]+$`)

// shellWord quotes a text so that a POSIX shell takes it as one word, and runs nothing in it.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
