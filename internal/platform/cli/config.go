package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/platform/conf"
)

// LoadConfig sets flags from a YAML file whose keys are their names, but for those
// to leave out. A flag that the command line has set stays as it is.
func LoadConfig(path string, flags *pflag.FlagSet, leaveOut ...string) error {
	keys := conf.Keys{}
	flags.VisitAll(func(f *pflag.Flag) {
		if !slices.Contains(leaveOut, f.Name) {
			keys[strings.ReplaceAll(f.Name, "-", "_")] = func(n conf.Node) {
				if !f.Changed {
					set(f, n)
				}
			}
		}
	})
	return conf.Load(path, func(root conf.Node) { root.Map(keys) })
}

// PeekConfig is LoadConfig for only some flags. It does not look at the values of the others.
func PeekConfig(path string, flags *pflag.FlagSet, wanted ...string) error {
	flags.VisitAll(func(f *pflag.Flag) { f.Changed = f.Changed || !slices.Contains(wanted, f.Name) })
	return LoadConfig(path, flags)
}

func set(f *pflag.Flag, n conf.Node) {
	var texts []string
	kind, _ := pflag.UnquoteUsage(f)
	switch {
	case f.Value.Type() == "bool":
		texts = []string{fmt.Sprint(n.Bool())}
	case kind == "file" || kind == "directory" || kind == "place" && !strings.Contains(n.Text(), "://"):
		texts = []string{n.Path()}
	case kind == "CPUs" || f.Value.Type() == "stringArray":
		for _, item := range n.List() {
			texts = append(texts, item.Text())
		}
		if kind == "CPUs" {
			texts = []string{strings.Join(texts, ",")}
		}
	default:
		texts = []string{n.Text()}
	}
	for _, text := range texts {
		if text == "" {
			continue // Text has said so
		}
		if err := f.Value.Set(text); err != nil {
			n.Fail("%v", err)
		}
	}
	f.Changed = true
}

// Settings is flags as a config file would have them. Those with no value are left out.
type Settings struct {
	Flags    *pflag.FlagSet
	LeaveOut []string
}

func (s Settings) String() string {
	var text strings.Builder
	s.Flags.VisitAll(func(f *pflag.Flag) {
		value := strconv.Quote(f.Value.String())
		if list, ok := f.Value.(pflag.SliceValue); ok {
			quoted, _ := json.Marshal(list.GetSlice()) // strings always encode
			value = string(quoted)
		}
		if value != `""` && value != "[]" && !slices.Contains(s.LeaveOut, f.Name) {
			fmt.Fprintf(&text, "%s: %s\n", strings.ReplaceAll(f.Name, "-", "_"), value)
		}
	})
	return text.String()
}
