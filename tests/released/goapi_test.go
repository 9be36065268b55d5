package released

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
)

const module = "github.com/ringtap/ringtap/"

var publicPackages = []string{"icrc", "roce", "store", "api/ringtap/v1"}

// newRPC matches what apidiff says when a service gains an RPC. Protobuf allows that, but the generated client
// interface gains a method. The server interface needs no exception, because of its unexported method.
var newRPC = regexp.MustCompile(`^\w+ServiceClient\.\w+: added$`)

func TestGoAPI(t *testing.T) {
	imports := importerOf(subject(t))
	for _, name := range publicPackages {
		t.Run(name, func(t *testing.T) {
			now, err := imports.Import(module + name)
			check(t, err)
			file := filepath.Join("go", name+".txt")

			if *newRelease != "" {
				source := declarations(t, now)
				for _, change := range apidiff.Changes(now, typeCheck(t, imports, name, source)).Changes {
					t.Errorf("the declarations differ from the package that they were written from: %s", change.Message)
				}
				writeData(t, file, source)
				return
			}

			for _, commit := range releases(t) {
				released := typeCheck(t, imports, name, readFile(t, "testdata", commit, file))
				for _, change := range apidiff.Changes(released, now).Changes {
					addsRPC := strings.HasPrefix(name, "api/") && newRPC.MatchString(change.Message)
					if !change.Compatible && !addsRPC {
						t.Errorf("since %s: %s", commit, change.Message)
					}
				}
			}
		})
	}
}

// importerOf returns an importer of the packages that a build's module can import, as today's compiler sees them.
func importerOf(b *build) types.Importer {
	return importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		exportFile, err := try(b.goCommand("list", "-export", "-f", "{{.Export}}", path))
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(exportFile))
	})
}

// typeCheck makes a package of what declarations wrote.
func typeCheck(t *testing.T, imports types.Importer, name, source string) *types.Package {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name+".txt", source, parser.SkipObjectResolution)
	check(t, err)
	config := types.Config{Importer: imports, IgnoreFuncBodies: true}
	pkg, err := config.Check(module+name, files, []*ast.File{file}, nil)
	check(t, err)
	return pkg
}
