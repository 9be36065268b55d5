package source

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

func TestTheProgramsLinkNoDevelopmentCode(t *testing.T) {
	list := exec.Command("go", "list", "-deps", "./cmd/...")
	list.Dir = testkit.Root()
	output, err := list.Output()
	testkit.Check(t, err)
	if !strings.Contains(string(output), "ringtap/internal/collector\n") {
		t.Fatalf("go list gave no collector:\n%s", output)
	}
	for _, linked := range strings.Fields(string(output)) {
		if strings.Contains(linked, "ringtap/internal/dev") || linked == "testing" {
			t.Errorf("a program links %s", linked)
		}
	}
}
