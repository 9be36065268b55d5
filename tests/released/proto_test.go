package released

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// strictestRules is given to buf in place of api/buf.yaml, so that no edit of that file weakens the test.
const strictestRules = `{"version": "v2", "breaking": {"use": ["FILE"]}}`

func TestProto(t *testing.T) {
	if *newRelease != "" {
		dir := filepath.Join(subject(t).source, "api")
		for _, path := range append(filesBelow(t, dir, ".proto"), "buf.yaml") {
			writeData(t, filepath.Join("proto", path), readFile(t, dir, path))
		}
		return
	}

	testkit.Need(t, testkit.Program("buf"))
	dependOn(t, testkit.Root("api"))
	for _, commit := range releases(t) {
		released := testkit.Root("tests", "released", "testdata", commit, "proto")
		breaking := exec.Command("buf", "breaking", "--config", strictestRules, "--against", released)
		breaking.Dir = testkit.Root("api")
		if _, err := try(breaking); err != nil {
			t.Errorf("since %s: %v", commit, err)
		}
	}
}
