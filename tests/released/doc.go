// Package released guards the interfaces of ringtap's releases. It has only tests, which use the built programs
// and the public packages as a user would.
//
// Each folder of testdata is named after a released commit, and lists what that commit promised: its Go API, its
// .proto, commands and flags, config keys, metrics, and JSON, CSV and Parquet fields. A test fails, and names the item,
// when one of them goes or changes. Additions pass. Where git has the commit, other tests build it and run its
// programs together with today's.
//
// The folders are never edited. To add the folder of a new release, from a build of its commit:
//
//	go test ./tests/released -release COMMIT
package released
