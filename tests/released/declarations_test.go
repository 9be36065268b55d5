package released

import (
	"fmt"
	"go/format"
	"go/types"
	"maps"
	"slices"
	"strings"
	"testing"
)

// declarations returns a package's exported API as Go source with no function bodies.
// Source is kept, and not the compiler's export data, because every later version of Go reads it.
func declarations(t *testing.T, pkg *types.Package) string {
	t.Helper()
	w := &declarationWriter{pkg: pkg, imports: map[string]bool{}}
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if object.Exported() {
			w.declare(object)
		}
	}

	head := fmt.Sprintf("package %s\n\n", pkg.Name())
	for _, path := range slices.Sorted(maps.Keys(w.imports)) {
		head += fmt.Sprintf("import %q\n", path)
	}
	source, err := format.Source([]byte(head + w.text.String()))
	check(t, err)
	return string(source)
}

type declarationWriter struct {
	pkg     *types.Package
	imports map[string]bool
	text    strings.Builder
}

func (w *declarationWriter) line(format string, args ...any) {
	fmt.Fprintf(&w.text, format+"\n", args...)
}

// spell returns a type as the package's source would name it, and notes the imports which that needs.
func (w *declarationWriter) spell(typ types.Type) string {
	return types.TypeString(typ, func(other *types.Package) string {
		if other == w.pkg {
			return ""
		}
		w.imports[other.Path()] = true
		return other.Name()
	})
}

func (w *declarationWriter) signature(function *types.Func) string {
	return function.Name() + strings.TrimPrefix(w.spell(function.Type()), "func")
}

func (w *declarationWriter) declare(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		typ := w.spell(object.Type())
		if strings.HasPrefix(typ, "untyped ") {
			typ = ""
		}
		w.line("const %s %s = %s", object.Name(), typ, object.Val().ExactString())
	case *types.Var:
		w.line("var %s %s", object.Name(), w.spell(object.Type()))
	case *types.Func:
		w.line("func %s", w.signature(object))
	case *types.TypeName:
		w.declareType(object)
	}
}

func (w *declarationWriter) declareType(name *types.TypeName) {
	if alias, ok := name.Type().(*types.Alias); ok {
		w.line("type %s = %s", name.Name(), w.spell(alias.Rhs()))
		return
	}

	named := name.Type().(*types.Named)
	if structure, ok := named.Underlying().(*types.Struct); ok {
		w.declareStruct(name.Name(), structure)
	} else {
		w.line("type %s %s", name.Name(), w.spell(named.Underlying()))
	}
	for method := range named.Methods() {
		// gRPC's generated server interface has this unexported method, so a type that implements it must keep that.
		if method.Exported() || strings.HasPrefix(method.Name(), "mustEmbed") {
			w.line("func (%s) %s", w.spell(method.Signature().Recv().Type()), w.signature(method))
		}
	}
}

// declareStruct leaves out the unexported fields, but keeps whether the struct can be compared.
func (w *declarationWriter) declareStruct(name string, structure *types.Struct) {
	w.line("type %s struct {", name)
	for field := range structure.Fields() {
		if !field.Exported() {
			continue
		}
		if field.Embedded() {
			w.line("%s", w.spell(field.Type()))
		} else {
			w.line("%s %s", field.Name(), w.spell(field.Type()))
		}
	}
	if !types.Comparable(structure) {
		w.line("_ [0]func()")
	}
	w.line("}")
}
