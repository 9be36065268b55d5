// Command generate builds the console's page from ui/src into static. `go generate ./internal/console` runs it.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/ringtap/ringtap/internal/console/bundle"
)

func main() {
	page, err := bundle.Build(filepath.Join("ui", "src"))
	if err != nil {
		log.Fatal(err)
	}
	for name, content := range page.Files {
		if err := os.WriteFile(filepath.Join("static", name), content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
