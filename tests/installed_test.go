package tests

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// packaged gives the programs the names that a package does, and their configs a directory.
func packaged(t *testing.T, configs map[string]string) {
	for _, program := range []string{"collector", "controller", "softswitch", "bench"} {
		err := os.Symlink(program, filepath.Join(binDir, "ringtap-"+program))
		if !os.IsExist(err) {
			check(t, err)
		}
	}
	dir := t.TempDir()
	for name, content := range configs {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	t.Setenv("RINGTAP_CONFIG_DIR", dir)
}

func TestPackagedCommandsNeedNoFlags(t *testing.T) {
	h, history := newHost(t), t.TempDir()
	controllerConfig, err := os.ReadFile(testkit.Root("packaging", "controller.yaml"))
	check(t, err)
	packaged(t, map[string]string{
		"collector.yaml":  fmt.Sprintf("listen: \":7999\"\ninsecure: true\nring: 1MiB\nstore: %s\n", history),
		"controller.yaml": strings.ReplaceAll(string(controllerConfig), ":7470", ":7999"),
	})
	if strings.Contains(h.run("ringtap-collector", "serve", "--check", "--ring", "2MiB").stdout, history) {
		t.Error("a serve with flags of its own takes the installed store")
	}

	h.serve("ringtap-collector", "serve")
	h.serve("ringtap-softswitch", "--generate", "--count", "100")
	tail := h.start("ringtap-collector", "tail", "--limit", "1")
	h.await(tail, "following 127.0.0.1:7999")
	h.run("ringtap-controller", "apply")
	testkit.Eventually(t, func() error {
		status, top := h.report("ringtap-collector", "status"), h.run("ringtap-collector", "top")
		if status.collected() != 100 || !strings.Contains(top.stderr, "in 100 records") {
			return fmt.Errorf("%+v\n%+v", status, top)
		}
		return nil
	})
	h.refuses([]string{"ringtap-collector", "status", "--collector", "127.0.0.1:7470"}, "127.0.0.1:7470", "`ringtap-collector serve`")
}

func TestABadInstalledConfigIsNamed(t *testing.T) {
	packaged(t, map[string]string{"collector.yaml": "stor: /x\n"})
	host{T: t}.refuses([]string{"ringtap-collector", "query"}, "collector.yaml:1", "--store is missing")
}

func TestHintsNameTheProgramsAsTheyAreInstalled(t *testing.T) {
	h := newHost(t)
	packaged(t, nil)
	h.serve("ringtap-collector", "serve")
	texts := []string{
		h.run("ringtap-collector", "status").stdout,
		h.try("ringtap-collector", "doctor", "--ring", "1MiB").stdout,
		h.run("ringtap-collector", "demo", "--count", "9", "--link", "memory", "--store", t.TempDir()).stdout,
	}
	for _, text := range texts {
		if !regexp.MustCompile(`ringtap-(collector query|controller apply)`).MatchString(text) {
			t.Errorf("there is no hint in:\n%s", text)
		}
	}

	subcommand := regexp.MustCompile(`(?m)^  ([a-z-]+)  +[A-Z]`)
	for _, program := range []string{"collector", "controller", "softswitch", "bench"} {
		help := func(args ...string) string {
			text, err := exec.Command(filepath.Join(binDir, "ringtap-"+program), append(args, "--help")...).Output()
			check(t, err)
			texts = append(texts, string(text))
			return string(text)
		}
		for _, m := range subcommand.FindAllStringSubmatch(help(), -1) {
			help(m[1])
		}
	}
	plain := regexp.MustCompile("(?m)(^ +|`|[|&:] )(collector|controller|softswitch|bench) [a-z-]+.*")
	found := plain.FindAllString(strings.Join(texts, "\n"), -1)
	if len(found) > 0 || len(texts) < 25 {
		t.Errorf("in %d texts: %q", len(texts), found)
	}
}
