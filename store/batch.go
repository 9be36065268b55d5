package store

// Batch is consecutive records of one stream. Whoever hands it on still owns
// Records, so a receiver copies what it wants to keep.
type Batch struct {
	Switch string
	Epoch  uint32

	// First is the 64-bit number of the first record.
	First uint64

	// Records holds Len records. It is empty in a batch that only reports a gap.
	Records []byte

	// Clock tells the time of every record in the batch.
	Clock Clock

	// Gap counts the records between the stream's previous batch and this one.
	Gap Gap
}

// Gap counts records that were sent and are not there, by cause.
type Gap struct {
	Lost     uint64 // never reached the ring
	Overrun  uint64 // overwritten before they were read
	Unstored uint64 // read, but the history could not take them
}

// Add adds other to g.
func (g *Gap) Add(other Gap) {
	g.Lost += other.Lost
	g.Overrun += other.Overrun
	g.Unstored += other.Unstored
}

// Len returns the number of records.
func (b *Batch) Len() int { return len(b.Records) / RecordSize }

// Record returns record i, whose number is First+i.
func (b *Batch) Record(i int) *Record { return recordAt(b.Records, i) }

func recordAt(records []byte, i int) *Record { return (*Record)(records[i*RecordSize:]) }
