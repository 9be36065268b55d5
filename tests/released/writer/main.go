// Writer stores a file of records in a history, and prints the CPU time that a record took, in ns.
// It uses only the released API, so that it can be built against any release.
//
//	writer RECORDS DIR REPEATS
package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"syscall"

	"github.com/ringtap/ringtap/store"
)

const (
	epoch        = 1
	batchRecords = 256
)

func main() {
	records, err := os.ReadFile(os.Args[1])
	check(err)
	repeats, err := strconv.Atoi(os.Args[3])
	check(err)

	start := cpuTime()
	w, err := store.CreateHistory(os.Args[2], store.HistoryOptions{Wait: true})
	check(err)
	b := store.Batch{Switch: "edge1", Epoch: epoch, Clock: store.Clock{Wall: 1e18}}
	b.First = uint64((*store.Record)(records).Seq())
	for range repeats {
		for b.Records = range slices.Chunk(records, batchRecords*store.RecordSize) {
			w.Append(&b)
			b.First += uint64(b.Len())
		}
	}
	check(w.Close())
	fmt.Println(float64(cpuTime()-start) / float64(repeats*len(records)/store.RecordSize))
}

func cpuTime() (ns int64) {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
