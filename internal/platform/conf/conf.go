// Package conf reads YAML config files as people write them, and names the
// file, the line and the remedy for each mistake.
package conf

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	// MaxSize is the largest config file, in bytes.
	MaxSize = 4 << 20

	maxVisits = 4 << 20 // bounds what aliases can expand to
	maxErrors = 10
)

// file gathers the mistakes of one config.
type file struct {
	path   string
	errs   []error
	visits int
}

// Load reads a file and gives its root to read. It returns the mistakes that
// read reported.
func Load(path string, read func(Node)) error {
	f, err := os.Open(path)
	var text []byte
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(f, MaxSize+1))
		_ = f.Close() // only read
	}

	e, ok := errors.AsType[*fs.PathError](err)
	if ok {
		return fmt.Errorf("cannot read config %s: %w; check its path and permissions", path, e.Err)
	}
	if err != nil {
		return err
	}
	return Decode(path, text, read)
}

// Decode is Load for text that has been read from path already.
func Decode(path string, text []byte, read func(Node)) error {
	if len(text) > MaxSize {
		return fmt.Errorf("config %s is larger than the limit of 4MiB: split it between processes", path)
	}
	if utf8.Valid(text) { // a web page gives no-break spaces to those who copy from it
		text = bytes.ReplaceAll(text, []byte("\u00a0"), []byte(" "))
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var root *yaml.Node
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return syntaxError(path, text, err)
		}
		if len(doc.Content) == 0 || doc.Content[0].Tag == "!!null" {
			continue
		}
		if root != nil {
			return fmt.Errorf("%s:%d: a second YAML document starts here: take out the ---", path, doc.Line)
		}
		root = doc.Content[0]
	}
	if root == nil {
		root = &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	}
	f := &file{path: path}
	read(f.node("", root))
	return errors.Join(f.errs...)
}

func syntaxError(path string, text []byte, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	place := ""
	rest, ok := strings.CutPrefix(message, "line ")
	if ok {
		place, message, _ = strings.Cut(rest, ": ")
		place = ":" + place
	}
	remedy := "check the indentation, quotes and brackets there"
	if bytes.Contains(text, []byte("\n\t")) {
		remedy = "indent with spaces, not tabs"
	} else if strings.Contains(message, "UTF-8") || strings.Contains(message, "control characters") {
		remedy = "save it as UTF-8 text"
	}
	return fmt.Errorf("%s%s: not YAML (%s): %s", path, place, message, remedy)
}

func (f *file) node(name string, y *yaml.Node) Node {
	if y.Kind == yaml.AliasNode {
		y = y.Alias
	}

	f.visits++
	if f.visits > maxVisits {
		if f.visits == maxVisits+1 {
			f.errs = append(f.errs, fmt.Errorf("%s: its aliases expand too far: write it out plainly", f.path))
		}
		y = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: y.Line}
	}
	return Node{file: f, name: name, yaml: y}
}

// Node is a value in a config. Its methods report mistakes to Load, and return
// a zero value after one.
type Node struct {
	file *file
	name string
	yaml *yaml.Node
}

// Fail reports a mistake in this value.
func (n Node) Fail(format string, args ...any) {
	if len(n.file.errs) >= maxErrors {
		return
	}
	message := fmt.Sprintf(format, args...)
	if n.name != "" {
		message = n.name + ": " + message
	}
	n.file.errs = append(n.file.errs, fmt.Errorf("%s:%d: %s", n.file.path, n.yaml.Line, message))
}

// Failed reports whether the file has a mistake so far, after which checks
// across its values would only add noise.
func (n Node) Failed() bool { return len(n.file.errs) > 0 }

// IsMap reports whether the value has keys.
func (n Node) IsMap() bool { return n.yaml.Kind == yaml.MappingNode }

func (n Node) isNull() bool { return n.yaml.Kind == yaml.ScalarNode && n.yaml.Tag == "!!null" }

// List returns the items of a list. One value counts as a list of one.
func (n Node) List() (items []Node) {
	switch {
	case n.isNull():
		return nil
	case n.yaml.Kind != yaml.SequenceNode:
		return []Node{n}
	}
	for _, item := range n.yaml.Content {
		if n.file.visits <= maxVisits {
			items = append(items, n.file.node(n.name, item))
		}
	}
	return items
}

// Text returns a single value as it is written, without space around it.
func (n Node) Text() string {
	if n.yaml.Kind != yaml.ScalarNode {
		n.Fail("one value is needed here; put quotes round one that starts with [ or {")
		return ""
	}
	text := strings.TrimSpace(n.yaml.Value)
	if text == "" {
		n.Fail("the value is missing: give one, or take the key out")
	}
	return text
}

// Path returns the name of a file. A relative one starts at the config's directory.
func (n Node) Path() string {
	path := n.Text()
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(n.file.path), path)
}

// Parse reads a single value with parse, and reports its error.
func Parse[T any](n Node, parse func(string) (T, error)) (v T) {
	text := n.Text()
	if text == "" {
		return v
	}
	v, err := parse(text)
	if err != nil {
		n.Fail("%v", err)
	}
	return v
}

// Bool reads true, yes or on, or their opposites.
func (n Node) Bool() bool {
	return Parse(n, func(s string) (bool, error) {
		i := slices.Index([]string{"false", "true", "no", "yes", "off", "on", "0", "1"}, strings.ToLower(s))
		if i < 0 {
			return false, fmt.Errorf("%q is neither true nor false", s)
		}
		return i%2 == 1, nil
	})
}

// Uint reads a whole number from low through high.
func (n Node) Uint(low, high uint64) uint64 {
	return Parse(n, func(s string) (uint64, error) { return ParseUint(s, low, high) })
}
