package export

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/parquet-go/parquet-go"
)

const (
	groupRows = 128 << 10 // what a file holds in memory
	fileRows  = 16 << 20
	// openFiles bounds a table's memory. With more switches than this, files get smaller.
	openFiles = 32
)

// table writes rows to files in partitions. The same rows in the same order make the same files.
type table[T any] struct {
	place      Place
	name, stem string
	schema     *parquet.Schema
	files      map[partition]*file[T]
	made       int // files so far
	uses       int // calls of file so far
}

// file is a file that is being written. It gets its name when it is finished.
type file[T any] struct {
	temp    *os.File
	writer  *parquet.GenericWriter[T]
	name    string
	rows    int
	lastUse int
}

func newTable[T any](place Place, name, stem string, schema *parquet.Schema) *table[T] {
	return &table[T]{place: place, name: name, stem: stem, schema: schema, files: map[partition]*file[T]{}}
}

func (t *table[T]) write(ctx context.Context, p partition, row T) error {
	f, err := t.file(ctx, p)
	if err != nil {
		return err
	}
	f.rows++
	_, err = f.writer.Write([]T{row})
	return err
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
	t.uses++
	f := t.files[p]
	var err error
	switch {
	case f != nil && f.rows < fileRows:
		f.lastUse = t.uses
		return f, nil
	case f != nil:
		err = t.finish(ctx, p)
	case len(t.files) == openFiles:
		err = t.finish(ctx, t.longestUnused())
	}
	if err != nil {
		return nil, err
	}

	temp, err := t.place.temp()
	if err != nil {
		return nil, err
	}
	t.made++
	t.files[p] = &file[T]{
		temp:    temp,
		writer:  parquet.NewGenericWriter[T](temp, t.schema, parquet.Compression(&parquet.Zstd), parquet.MaxRowsPerRowGroup(groupRows)),
		name:    fmt.Sprintf("%s/%v/%s-%d.parquet", t.name, p, t.stem, t.made),
		lastUse: t.uses,
	}
	return t.files[p], nil
}

func (t *table[T]) longestUnused() partition {
	open := slices.Collect(maps.Keys(t.files))
	return slices.MinFunc(open, func(a, b partition) int { return t.files[a].lastUse - t.files[b].lastUse })
}

func (t *table[T]) finish(ctx context.Context, p partition) error {
	f := t.files[p]
	if err := errors.Join(f.writer.Close(), f.temp.Sync(), f.temp.Close()); err != nil {
		return err
	}
	if err := t.place.put(ctx, f.temp.Name(), f.name); err != nil {
		return err
	}
	delete(t.files, p)
	return nil
}

func (t *table[T]) finishAll(ctx context.Context) error {
	for p := range t.files {
		if err := t.finish(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

// discard removes the files that were not finished.
func (t *table[T]) discard() {
	for _, f := range t.files {
		// A finish that failed may have done either already.
		_ = f.temp.Close()
		_ = os.Remove(f.temp.Name())
	}
}
