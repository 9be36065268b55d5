package bundle

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	esbuild "github.com/evanw/esbuild/pkg/api"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

func build(t *testing.T) Page {
	page, err := Build(filepath.Join("..", "ui", "src"))
	testkit.Check(t, err)
	return page
}

func TestTheEmbeddedPageIsBuiltFromTheSource(t *testing.T) {
	page := build(t)
	embedded, err := os.ReadDir(filepath.Join("..", "static"))
	testkit.Check(t, err)
	if len(embedded) != len(page.Files) {
		t.Errorf("static has %d files, and the source makes %d", len(embedded), len(page.Files))
	}
	for _, file := range embedded {
		content, err := os.ReadFile(filepath.Join("..", "static", file.Name()))
		testkit.Check(t, err)
		if !bytes.Equal(content, page.Files[file.Name()]) {
			t.Errorf("static/%s is stale: run `go generate ./internal/console`", file.Name())
		}
	}
}

func TestThePageHoldsOnlyItsOwnSource(t *testing.T) {
	var account struct{ Inputs map[string]any }
	testkit.Check(t, json.Unmarshal([]byte(build(t).Metafile), &account))
	if account.Inputs["main.ts"] == nil {
		t.Fatalf("main.ts is not among the inputs: %v", account.Inputs)
	}
	for input := range account.Inputs {
		if !filepath.IsLocal(input) || strings.Contains(input, "node_modules") {
			t.Errorf("%s would be committed in the bundle", input)
		}
	}
}

func TestAMistakeInTheSourceFailsTheBuild(t *testing.T) {
	source := t.TempDir()
	testkit.Check(t, os.CopyFS(source, os.DirFS(filepath.Join("..", "ui", "src"))))
	testkit.Check(t, os.Remove(filepath.Join(source, "page.ts")))
	_, err := Build(source)
	testkit.Says(t, err, "Could not resolve", "page")
}

func TestTheTypeScriptPassesItsOwnTests(t *testing.T) {
	testkit.Need(t, testkit.Program("node"))
	tests, err := filepath.Glob(filepath.Join("..", "ui", "test", "*.test.ts"))
	testkit.Check(t, err)
	result := esbuild.Build(esbuild.BuildOptions{
		EntryPoints: tests,
		Outdir:      t.TempDir(),
		Bundle:      true,
		Write:       true,
		Platform:    esbuild.PlatformNode,
	})
	testkit.Check(t, Failure(result))
	if len(result.OutputFiles) == 0 {
		t.Fatal("there are no tests")
	}
	for _, file := range result.OutputFiles {
		output, err := exec.Command("node", file.Path).CombinedOutput()
		if err != nil {
			t.Errorf("%s: %v\n%s", filepath.Base(file.Path), err, output)
		}
	}
}
