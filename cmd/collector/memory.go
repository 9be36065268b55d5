package main

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/platform/cli"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query/scan"
)

// This file shares a question's --max-memory among the program, the blocks that it reads, and its tables.

const (
	// programMemory is the code, the runtime, the output and the list of segments.
	programMemory = 32 << 20
	// partMemory is one block of a flood, with its decoder and what a question makes of its records.
	partMemory = 24 << 20
	// leastHeldMemory is the lowest cap that the whole process stays within.
	leastHeldMemory = 128 << 20
	// leastTableMemory is left to the tables by a cap that is too low for the rest.
	leastTableMemory = 8 << 20
	// garbagePercent keeps garbage from doubling a large table's memory.
	garbagePercent = 10
)

// memoryCap is the bytes that a question may take.
type memoryCap int64

// flag adds --max-memory. whenFull says what becomes of a question that needs more.
func (m *memoryCap) flag(f *pflag.FlagSet, whenFull string) {
	const usage = "the `size` of memory to stay within (below 128MiB, only for the tables); a question that needs more "
	cli.Flag(f, m, "max-memory", "1GiB", usage+whenFull, parseMemory)
}

// What becomes of a question that needs more memory.
const (
	takesPasses = "takes more passes over the store"
	isRefused   = "is refused"
)

func parseMemory(text string) (memoryCap, error) {
	size, err := units.ParseSize(text)
	if err == nil && size < 1<<20 {
		return 0, fmt.Errorf("%s is too little: use at least 1MiB", text)
	}
	return memoryCap(size), err
}

// share holds the process and a scan to the cap. It returns the scope of that scan, and the memory that is left for tables.
func (m memoryCap) share(scope scan.Scope) (_ scan.Scope, tables int64) {
	debug.SetGCPercent(garbagePercent)
	total := int64(m)
	if total >= leastHeldMemory {
		debug.SetMemoryLimit(total - programMemory)
	}
	parts := min(total/4/partMemory, int64(scan.UsualParts()))
	scope.MaxParts = int(max(parts, 1))

	heap := (total - programMemory) / (100 + 2*garbagePercent) * 100 // a collection takes time, in which more garbage comes
	tables = heap - int64(scope.MaxParts)*partMemory
	return scope, max(tables, min(total, leastTableMemory))
}
