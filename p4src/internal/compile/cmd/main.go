// Command cmd rebuilds p4src/build. `go generate ./p4src` runs it.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/ringtap/ringtap/p4src/internal/compile"
)

func main() {
	build, err := filepath.Abs("build")
	check(err)
	check(compile.V1Model(".", "v1model/ringtap.p4", filepath.Join(build, "v1model")))
	check(compile.V1Model(".", "../examples/router/router.p4", filepath.Join(build, "../../examples/router/build/router")))
	stamp(build, "v1model")
}

func stamp(build, arch string) {
	hash, err := compile.SourceHash(".", arch)
	check(err)
	check(os.WriteFile(filepath.Join(build, arch+".sha256"), []byte(hash), 0o644))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
