// Package bundle builds the console's page from its TypeScript and CSS, with no Node.
package bundle

import (
	"errors"
	"path/filepath"
	"strings"

	esbuild "github.com/evanw/esbuild/pkg/api"
)

// Page is what Build makes.
type Page struct {
	// Files has the content of each file of the page, by its name.
	Files map[string][]byte
	// Metafile is esbuild's account of what went into them, as JSON.
	Metafile string
}

// Build returns the page whose source is in a directory.
func Build(source string) (Page, error) {
	source, err := filepath.Abs(source)
	if err != nil {
		return Page{}, err
	}
	const banner = "/* Code generated from internal/console/ui/src by `go generate`. DO NOT EDIT. */"
	result := esbuild.Build(esbuild.BuildOptions{
		AbsWorkingDir: source,
		EntryPointsAdvanced: []esbuild.EntryPoint{
			{InputPath: "main.ts", OutputPath: "console"},
			{InputPath: "style/main.css", OutputPath: "console"},
			{InputPath: "index.html", OutputPath: "index"},
			{InputPath: "icon.svg", OutputPath: "icon"},
		},
		Loader:            map[string]esbuild.Loader{".html": esbuild.LoaderCopy, ".svg": esbuild.LoaderCopy},
		Banner:            map[string]string{"js": banner, "css": banner},
		Outdir:            "static",
		Bundle:            true,
		Format:            esbuild.FormatESModule,
		Target:            esbuild.ES2023,
		MinifyWhitespace:  true,
		MinifyIdentifiers: true,
		MinifySyntax:      true,
		Metafile:          true,
	})

	page := Page{Files: map[string][]byte{}, Metafile: result.Metafile}
	for _, file := range result.OutputFiles {
		page.Files[filepath.Base(file.Path)] = file.Contents
	}
	return page, Failure(result)
}

// Failure returns the errors and the warnings of a build, or nil if it has none.
func Failure(result esbuild.BuildResult) error {
	messages := esbuild.FormatMessages(append(result.Errors, result.Warnings...), esbuild.FormatMessagesOptions{})
	if len(messages) == 0 {
		return nil
	}
	return errors.New(strings.Join(messages, ""))
}
