package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// This file is what differs for the programs of a package, whose names have a prefix: their hints, and their defaults.

const (
	packagePrefix = "ringtap-"
	configDir     = "/etc/ringtap"
	// configDirVariable names another directory, which then serves programs without the prefix too.
	configDirVariable = "RINGTAP_CONFIG_DIR"
)

func isPackaged() bool { return strings.HasPrefix(filepath.Base(os.Args[0]), packagePrefix) }

// DefaultConfig returns the path of the installed config of a program, such as "collector", or "" if there is none.
func DefaultConfig(program string) string {
	dir := os.Getenv(configDirVariable)
	if dir == "" && !isPackaged() {
		return ""
	}
	path := filepath.Join(cmp.Or(dir, configDir), program+".yaml")
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return path
}

// Program returns the name by which one of ringtap's programs, such as "collector", is installed.
func Program(name string) string {
	if isPackaged() {
		return packagePrefix + name
	}
	return name
}

var (
	quotedCommand = regexp.MustCompile("`[^`\n]+`")
	// programInCommand finds a program where a command starts: first in a line or in quotes, or after a pipe or &&.
	programInCommand = regexp.MustCompile("(?m)(^ *|`|[|&] )(collector|controller|softswitch|bench) ")
)

func renamePrograms(commands string) string {
	return programInCommand.ReplaceAllString(commands, "${1}"+Program("${2}")+" ")
}

// asInstalled gives the programs their installed names in each command that a text has in back quotes.
// So a hint can be written where it arises, even in another process, with the plain name.
func asInstalled(text string) string {
	if !isPackaged() {
		return text
	}
	return quotedCommand.ReplaceAllStringFunc(text, renamePrograms)
}

func renameInHelp(cmd *cobra.Command) {
	cmd.Short = asInstalled(cmd.Short)
	cmd.Long = asInstalled(cmd.Long)
	cmd.Example = renamePrograms(cmd.Example)
	for _, sub := range cmd.Commands() {
		renameInHelp(sub)
	}
}
