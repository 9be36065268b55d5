package p4src

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/p4src/internal/compile"
)

func TestTheBuildIsOfTheseSources(t *testing.T) {
	for _, arch := range []string{"v1model", "tna"} {
		path := "build/" + arch + ".sha256"
		built, err := os.ReadFile(path)
		testkit.Check(t, err)
		hash, err := compile.SourceHash(".", arch)
		testkit.Check(t, err)
		if hash != string(built) {
			t.Errorf("the P4 has changed since %s was written: run `go generate ./p4src` with p4c on PATH", path)
		}
	}
}

func TestP4cMakesTheCommittedP4Info(t *testing.T) {
	testkit.Want(t, testkit.Program(compile.V1ModelCompiler))
	out := filepath.Join(t.TempDir(), "v1model")
	testkit.Check(t, compile.V1Model(".", "v1model/ringtap.p4", out))
	info, err := os.ReadFile(out + ".p4info.txtpb")
	testkit.Check(t, err)
	if !bytes.Equal(info, v1modelInfo) {
		t.Error("p4c makes a P4Info that differs from the committed one")
	}
}

func TestTheCloneLengthsAreThoseOfTheP4(t *testing.T) {
	text, err := os.ReadFile("tna/types.p4")
	testkit.Check(t, err)
	var sizes []int
	for _, match := range regexp.MustCompile(`#define RINGTAP_(?:CLONE_SIZE|CUT) (\d+)`).FindAllSubmatch(text, -1) {
		n, _ := strconv.Atoi(string(match[1]))
		sizes = append(sizes, n)
	}
	if len(sizes) != 3 {
		t.Fatalf("found %v, and want the clone's size and a cut for each chip", sizes)
	}
	tofino := sizes[0] + sizes[1]
	tofino2 := sizes[0] + sizes[2]
	if tofino != TofinoCloneLength || tofino2 != Tofino2CloneLength || Tofino2CloneLength%4 != 0 {
		t.Error(sizes)
	}
}
