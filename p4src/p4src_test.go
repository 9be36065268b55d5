package p4src

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/testkit"
	"github.com/ringtap/ringtap/p4src/internal/compile"
)

func TestTheBuildIsOfTheseSources(t *testing.T) {
	stamps, _ := filepath.Glob("build/*.sha256")
	if len(stamps) == 0 {
		t.Fatal("nothing is built")
	}
	for _, path := range stamps {
		built, err := os.ReadFile(path)
		testkit.Check(t, err)
		hash, err := compile.SourceHash(".", strings.TrimSuffix(filepath.Base(path), ".sha256"))
		if testkit.Check(t, err); hash != string(built) {
			t.Errorf("the P4 has changed since %s was written: run `go generate ./p4src` with p4c on PATH", path)
		}
	}
}

func TestP4cMakesTheCommittedP4Info(t *testing.T) {
	testkit.Want(t, testkit.Program(compile.V1ModelCompiler))
	out := filepath.Join(t.TempDir(), "v1model")
	testkit.Check(t, compile.V1Model(".", "v1model/ringtap.p4", out))
	if info, err := os.ReadFile(out + ".p4info.txtpb"); err != nil || !bytes.Equal(info, v1modelInfo) {
		t.Errorf("it makes another: %v", err)
	}
}
