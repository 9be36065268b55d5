package released

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// flagLine matches a flag in --help, and captures its shorthand, its name and the name of its value.
	flagLine = regexp.MustCompile(`^  (?:(-\w),|   ) (--[\w-]+)( \S+)?  `)
	// flagDefault matches the default that pflag prints. It does not match one that a flag's text describes in words.
	flagDefault = regexp.MustCompile(`\(default ("[^"]*"|\S+)\)$`)
)

func TestCommandsAndFlags(t *testing.T) {
	b := subject(t)
	now := list{}
	for _, program := range []string{"collector", "controller", "softswitch", "bench"} {
		now.addCommand(t, b, program)
	}
	guard(t, "flags.tsv", now)
}

// addCommand adds a command, its flags, and the commands below it.
func (l list) addCommand(t *testing.T, b *build, program string, words ...string) {
	t.Helper()
	command := strings.Join(append([]string{program}, words...), " ")
	l[command] = "command"
	help := output(t, b.command(program, slices.Concat(words, []string{"--help"})...))
	for line := range strings.SplitSeq(help, "\n") {
		l.addFlag(command, line)
	}

	// The shell's completion lists each subcommand, with a tab before its description.
	completions := output(t, b.command(program, slices.Concat([]string{"__complete"}, words, []string{""})...))
	for line := range strings.Lines(completions) {
		subcommand, _, found := strings.Cut(line, "\t")
		isCobras := subcommand == "help" || subcommand == "completion"
		if found && !isCobras {
			l.addCommand(t, b, program, slices.Concat(words, []string{subcommand})...)
		}
	}
}

// addFlag adds the flag that a line of help describes, if it describes one.
func (l list) addFlag(command, line string) {
	match := flagLine.FindStringSubmatch(line)
	if match == nil {
		return
	}
	shorthand := match[1]
	name := match[2]
	takesValue := match[3] != ""

	promise := "takes no value"
	if takesValue {
		promise = "takes a value"
	}
	initial := flagDefault.FindStringSubmatch(line)
	if initial != nil {
		promise += ", default " + strings.ReplaceAll(strings.Trim(initial[1], `"`), os.TempDir(), "$TMPDIR")
	}
	l[command+" "+name] = promise
	if shorthand != "" {
		l[command+" "+shorthand] = "short for " + name
	}
}
