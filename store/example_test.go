package store_test

import (
	"fmt"
	"log"
	"time"

	"github.com/ringtap/ringtap/store"
)

// A program follows a disk buffer that a collector is filling, in another process or in this one.
func ExampleOpenRing() {
	ring, err := store.OpenRing("testdata/v1/buffer.ring")
	if err != nil {
		log.Fatal(err)
	}
	defer ring.Close() //nolint:errcheck // only read

	reader := store.NewReader(ring, store.ReaderOptions{})
	records := 0
	for records < 64 {
		more := reader.Poll(time.Now(), func(b *store.Batch) {
			records += b.Len() // b is valid only during this call
		})
		if !more {
			time.Sleep(time.Millisecond)
		}
	}
	ledger := reader.Ledger(0)
	fmt.Printf("%s: %d records read; %d were overwritten before\n", ring.Switch(), ledger.Collected, ledger.Overrun)
	// Output: edge 1: 64 records read; 36 were overwritten before
}

// A program reads a history, and keeps count of what is missing from it.
func ExampleHistory_Scan() {
	history, err := store.OpenHistory("testdata/v1/history")
	if err != nil {
		log.Fatal(err)
	}
	var gap store.Gap
	err = history.Scan(time.Time{}, time.Time{}, func(b *store.Batch) error {
		gap.Add(b.Gap)
		for i := range b.Len() {
			r := b.Record(i)
			n := b.First + uint64(i)
			if n < 2 {
				fmt.Println(b.Switch, "record", n, "at", time.Unix(0, b.Clock.UnixNano(r)).UTC().Format(time.RFC3339Nano))
			}
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("missing:", gap.Missed())
	// Output:
	// edge 1 record 0 at 2001-09-09T01:46:40Z
	// edge 1 record 1 at 2001-09-09T01:46:40.000001Z
	// missing: 1
}
