package released

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// list maps each item of an interface, such as a flag or a field, to what is promised of it, such as its type.
// In testdata it is a line for each item, with a tab between the two.
type list map[string]string

// guard fails the test for each item of a release's list that is gone or has changed. With -release it writes the list.
func guard(t *testing.T, file string, now list) {
	t.Helper()
	guardWith(t, file, now, func(_, released, now string) bool { return released == now })
}

// guardWith is guard with its own rule for whether an item keeps its promise.
func guardWith(t *testing.T, file string, now list, keeps func(item, released, now string) bool) {
	t.Helper()
	if *newRelease != "" {
		writeData(t, file, now.String())
		return
	}

	for _, commit := range releases(t) {
		released := readList(t, commit, file)
		for _, item := range slices.Sorted(maps.Keys(released)) {
			promise, exists := now[item]
			if !exists {
				t.Errorf("%s: released in %s, and now gone", item, commit)
			} else if !keeps(item, released[item], promise) {
				t.Errorf("%s: released in %s as %q, and now %q", item, commit, released[item], promise)
			}
		}
	}
}

func (l list) String() string {
	var text strings.Builder
	for _, item := range slices.Sorted(maps.Keys(l)) {
		fmt.Fprintf(&text, "%s\t%s\n", item, l[item])
	}
	return text.String()
}

func readList(t *testing.T, commit, file string) list {
	t.Helper()
	released := list{}
	for line := range strings.Lines(readFile(t, "testdata", commit, file)) {
		item, promise, _ := strings.Cut(strings.TrimRight(line, "\r\n"), "\t")
		released[item] = promise
	}
	if len(released) == 0 {
		t.Fatalf("%s of %s is empty, so it guards nothing", file, commit)
	}
	return released
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(content)
}

// writeData writes a file of the new release's folder.
func writeData(t *testing.T, file, content string) {
	t.Helper()
	path := filepath.Join("testdata", *newRelease, file)
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o644))
}

// filesBelow returns the paths, from dir, of the files at any depth that have the extension given.
func filesBelow(t *testing.T, dir, extension string) (paths []string) {
	t.Helper()
	check(t, filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error {
		if filepath.Ext(path) == extension {
			paths = append(paths, strings.TrimPrefix(path, dir+"/"))
		}
		return err
	}))
	return paths
}
