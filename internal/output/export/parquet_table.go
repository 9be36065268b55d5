package export

import (
	"context"
	"fmt"
	"io"
	"os"
)

const (
	fileRows = 16 << 20

	// openFiles bounds a table's memory and descriptors. The rows of further partitions wait in a spool.
	openFiles = 32
	// A spool is written out when it has this many rows or partitions. The rows are those of a follower's step.
	spoolRows       = fileRows
	spoolPartitions = 16 << 10
)

// rowFormat is what a table needs to know of its T, which is one row or several.
type rowFormat[T any] interface {
	Count(rows T) int
	NewWriter(out io.Writer) rowWriter[T]
	// Marshal appends rows to data, for a spool.
	Marshal(data []byte, rows T) ([]byte, error)
	// Unmarshal lends visit each T that was marshalled into data, all of which belong to one partition.
	Unmarshal(data []byte, p partition, visit func(T) error) error
}

// rowWriter writes one Parquet file.
type rowWriter[T any] interface {
	Write(rows T) error
	Close() error
}

// table writes rows to files in partitions. The same rows in the same order make the same files.
type table[T any] struct {
	place      Place
	name, stem string
	format     rowFormat[T]
	files      map[partition]*file[T]
	made       int // files so far
	spool      *spool
	spooled    int // rows
	marshalled []byte
}

// file is a file that is being written. It gets its name when it is finished.
type file[T any] struct {
	temp   *os.File
	writer rowWriter[T]
	name   string
	rows   int
}

func newTable[T any](place Place, name, stem string, format rowFormat[T]) *table[T] {
	return &table[T]{place: place, name: name, stem: stem, format: format, files: map[partition]*file[T]{}, spool: newSpool(place)}
}

func (t *table[T]) write(ctx context.Context, p partition, rows T) error {
	if t.files[p] != nil || len(t.files) < openFiles {
		return t.writeToFile(ctx, p, rows)
	}
	if err := t.writeToSpool(p, rows); err != nil {
		return err
	}
	if t.spooled >= spoolRows || len(t.spool.partitions) >= spoolPartitions {
		return t.finishAll(ctx)
	}
	return nil
}

func (t *table[T]) writeToFile(ctx context.Context, p partition, rows T) error {
	f, err := t.file(ctx, p)
	if err != nil {
		return err
	}
	f.rows += t.format.Count(rows)
	return f.writer.Write(rows)
}

func (t *table[T]) writeToSpool(p partition, rows T) (err error) {
	t.marshalled, err = t.format.Marshal(t.marshalled[:0], rows)
	if err != nil {
		return err
	}
	t.spooled += t.format.Count(rows)
	return t.spool.add(p, t.marshalled)
}

// seed makes an empty file in a partition, if the table has no file yet.
func (t *table[T]) seed(ctx context.Context, p partition) error {
	if t.made > 0 {
		return nil
	}
	_, err := t.file(ctx, p)
	return err
}

// file returns the file that takes a partition's next rows.
func (t *table[T]) file(ctx context.Context, p partition) (*file[T], error) {
	f := t.files[p]
	if f != nil && f.rows < fileRows {
		return f, nil
	}
	if f != nil {
		if err := t.finish(ctx, p); err != nil {
			return nil, err
		}
	}

	temp, err := createTemp(t.place)
	if err != nil {
		return nil, err
	}
	t.made++
	t.files[p] = &file[T]{
		temp:   temp,
		writer: t.format.NewWriter(temp),
		name:   fmt.Sprintf("%s/%v/%s-%d.parquet", t.name, p, t.stem, t.made),
	}
	return t.files[p], nil
}

func (t *table[T]) finish(ctx context.Context, p partition) error {
	f := t.files[p]
	if err := f.writer.Close(); err != nil {
		return err
	}
	delete(t.files, p)
	return publish(ctx, t.place, f.temp, f.name)
}

// finishAll finishes the files that are open, and then makes one for each partition in the spool.
func (t *table[T]) finishAll(ctx context.Context) error {
	for p := range t.files {
		if err := t.finish(ctx, p); err != nil {
			return err
		}
	}
	for _, p := range t.spool.partitions {
		if err := t.finishSpooled(ctx, p); err != nil {
			return err
		}
	}
	t.spool.close()
	t.spool = newSpool(t.place)
	t.spooled = 0
	return nil
}

func (t *table[T]) finishSpooled(ctx context.Context, p partition) error {
	write := func(rows T) error { return t.writeToFile(ctx, p, rows) }
	err := t.spool.read(p, func(data []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return t.format.Unmarshal(data, p, write)
	})
	if err != nil {
		return err
	}
	return t.finish(ctx, p)
}

// discard removes the files that were not finished.
func (t *table[T]) discard() {
	t.spool.close()
	for _, f := range t.files {
		discardTemp(f.temp)
	}
}
