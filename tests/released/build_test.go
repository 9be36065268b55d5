package released

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

var newRelease = flag.String("release", "", "write testdata/`COMMIT` from a build of that commit, in place of checking the working tree")

// workingTree is the name of the build that is not a commit.
const workingTree = "today"

var (
	check = testkit.Check

	// scratch holds the builds. No test runs in parallel at the top level, so builds needs no lock.
	scratch string
	builds  = map[string]*build{}
)

func TestMain(m *testing.M) {
	var err error
	scratch, err = os.MkdirTemp("", "ringtap-released-")
	if err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	_ = os.RemoveAll(scratch) // it is temporary anyway
	os.Exit(code)
}

// build is one version of ringtap: its source, and the programs built from that.
type build struct {
	name   string
	source string
	bin    string
}

// releases returns the released commits.
func releases(t testing.TB) (commits []string) {
	t.Helper()
	folders, err := os.ReadDir("testdata")
	check(t, err)
	for _, folder := range folders {
		commits = append(commits, folder.Name())
	}
	if len(commits) == 0 {
		t.Fatal("testdata has no release")
	}
	return commits
}

// subject returns the build whose interfaces are listed: the working tree's, or with -release that commit's.
func subject(t *testing.T) *build {
	t.Helper()
	if *newRelease == "" {
		return buildOf(t, workingTree)
	}
	check(t, findCommit(*newRelease))
	return buildOf(t, *newRelease)
}

// buildOf builds a commit or the working tree, once for all tests. It skips the test if git lacks the commit.
func buildOf(t testing.TB, name string) *build {
	t.Helper()
	if b, ok := builds[name]; ok {
		return b
	}

	b := &build{name: name, bin: filepath.Join(scratch, name, "bin")}
	if name == workingTree {
		b.source = testkit.Root()
		dependOn(t, b.source)
	} else {
		testkit.Want(t, findCommit(name))
		b.source = filepath.Join(scratch, name, "source")
		unpack(t, name, b.source)
	}

	output(t, b.goCommand("build", "-buildvcs=false", "-o", b.bin+"/", "./cmd/...", "./bench"))
	builds[name] = b
	return b
}

// dependOn lists every directory of a tree. go test notes that, and does not reuse a cached result once a file changes.
func dependOn(t testing.TB, tree string) {
	t.Helper()
	check(t, filepath.WalkDir(tree, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return filepath.SkipDir
		}
		return err
	}))
}

// findCommit says why git cannot give a commit's source, or is nil.
func findCommit(commit string) error {
	if err := exec.Command("git", "-C", testkit.Root(), "cat-file", "-e", commit+"^{commit}").Run(); err != nil {
		return fmt.Errorf("git has no commit %s here (%w): use a full clone, or run git fetch --unshallow", commit, err)
	}
	return nil
}

func unpack(t testing.TB, commit, dir string) {
	t.Helper()
	check(t, os.MkdirAll(dir, 0o755))
	archive := output(t, exec.Command("git", "-C", testkit.Root(), "archive", commit))
	untar := exec.Command("tar", "-x", "-f", "-", "-C", dir)
	untar.Stdin = strings.NewReader(archive)
	output(t, untar)
}

func (b *build) goCommand(args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Dir = b.source
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	return cmd
}

func (b *build) path(program string) string { return filepath.Join(b.bin, program) }

func (b *build) command(program string, args ...string) *exec.Cmd {
	return exec.Command(b.path(program), args...)
}

// try runs a command and returns its standard output. If it fails, the error has all that it printed.
func try(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%v: %w\n%s%s", cmd, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// output returns the standard output of a command that must succeed.
func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	stdout, err := try(cmd)
	check(t, err)
	return stdout
}

// outputOfFailure returns the standard output of a command that must exit with the code given.
func outputOfFailure(t *testing.T, code int, cmd *exec.Cmd) string {
	t.Helper()
	stdout, err := try(cmd)
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited || exit.ExitCode() != code {
		t.Fatalf("%v should exit with %d, and gave: %v", cmd, code, err)
	}
	return stdout
}
