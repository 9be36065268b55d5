package source

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

func TestEachLineHasOneStep(t *testing.T) {
	files := token.NewFileSet()
	testkit.Check(t, filepath.WalkDir(testkit.Root(), func(path string, _ fs.DirEntry, err error) error {
		if filepath.Base(path) == "node_modules" {
			return fs.SkipDir
		}
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.ParseComments)
		if err != nil || ast.IsGenerated(file) {
			return err
		}
		for node := range ast.Preorder(file) {
			fault := compression(node)
			if fault != "" {
				t.Errorf("%v: %s", files.Position(node.Pos()), fault)
			}
		}
		return nil
	}))
}

// compression says how a node does too much at once, or is empty.
func compression(node ast.Node) string {
	switch node := node.(type) {
	case *ast.IfStmt:
		if node.Init != nil && !isErrorCheck(node) && !isLookup(node.Init) {
			return "a step is hidden in an if: give it a line of its own"
		}
	case *ast.SwitchStmt:
		if node.Init != nil {
			return "a step is hidden in a switch: give it a line of its own"
		}
	case *ast.AssignStmt:
		if len(node.Rhs) >= 3 {
			return "three or more assignments at once: give each a line"
		}
	case *ast.MapType:
		if types.ExprString(node.Key) == "bool" {
			return "a map makes a choice: use if"
		}
	}
	return ""
}

// isErrorCheck is true for Go's usual `if err := f(); err != nil`, in which no other result is kept.
func isErrorCheck(s *ast.IfStmt) bool {
	assignment, ok := s.Init.(*ast.AssignStmt)
	if !ok || len(assignment.Rhs) != 1 {
		return false
	}
	last := len(assignment.Lhs) - 1
	for _, result := range assignment.Lhs[:last] {
		if types.ExprString(result) != "_" {
			return false
		}
	}
	return types.ExprString(s.Cond) == types.ExprString(assignment.Lhs[last])+" != nil"
}

// isLookup is true for `v, ok := m[key]` and `v, ok := x.(T)`.
func isLookup(s ast.Stmt) bool {
	assignment, ok := s.(*ast.AssignStmt)
	if !ok || len(assignment.Lhs) != 2 || len(assignment.Rhs) != 1 {
		return false
	}
	switch assignment.Rhs[0].(type) {
	case *ast.IndexExpr, *ast.TypeAssertExpr:
		return true
	}
	return false
}
