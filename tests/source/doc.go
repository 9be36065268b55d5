// Package source has only tests, of rules about the source code that the linter cannot hold.
package source
