package export

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/ringtap/ringtap/internal/query"
	"github.com/ringtap/ringtap/store"
)

const (
	groupRows = 128 << 10 // what a file holds in memory
	fileRows  = 16 << 20
	// openFiles bounds a table's memory. With more switches than this, files get smaller.
	openFiles = 32
)

// table writes rows to files in partitions. The same rows in the same order make the same files.
type table[T any] struct {
	place       Place
	name, stem  string
	files       map[partition]*file[T]
	made, clock int
}

type partition struct {
	day        int64
	switchName string
}

type file[T any] struct {
	temp       *os.File
	writer     *parquet.GenericWriter[T]
	name       string
	rows, used int
}

func newTable[T any](place Place, name, stem string) *table[T] {
	return &table[T]{place: place, name: name, stem: stem, files: map[partition]*file[T]{}}
}

// write takes rows, of which where gives the time in µs and the switch.
func (t *table[T]) write(ctx context.Context, rows []T, where func(*T) (int64, string)) error {
	const day = 86400e6
	of := func(row *T) partition {
		micros, name := where(row)
		return partition{(micros - (micros%day+day)%day) / day, name}
	}
	for len(rows) > 0 {
		p, n := of(&rows[0]), 1
		for n < len(rows) && of(&rows[n]) == p {
			n++
		}
		f, err := t.file(ctx, p)
		if err == nil {
			_, err = f.writer.Write(rows[:n])
		}
		if err != nil {
			return err
		}
		t.clock++
		f.rows, f.used, rows = f.rows+n, t.clock, rows[n:]
	}
	return nil
}

func (t *table[T]) file(ctx context.Context, p partition) (f *file[T], err error) {
	switch f = t.files[p]; {
	case f != nil && f.rows < fileRows:
		return f, nil
	case f != nil:
		err = t.finish(ctx, p)
	case len(t.files) == openFiles:
		err = t.finish(ctx, slices.MinFunc(slices.Collect(maps.Keys(t.files)), func(a, b partition) int { return t.files[a].used - t.files[b].used }))
	}
	if err != nil {
		return nil, err
	}
	t.made++
	f = &file[T]{name: fmt.Sprintf("%s/date=%s/switch=%s/%s-%d.parquet", t.name, time.Unix(p.day*86400, 0).UTC().Format(time.DateOnly), escape(p.switchName), t.stem, t.made)}
	if f.temp, err = t.place.temp(); err != nil {
		return nil, err
	}
	f.writer, t.files[p] = parquet.NewGenericWriter[T](f.temp, parquet.Compression(&parquet.Zstd), parquet.MaxRowsPerRowGroup(groupRows)), f
	return f, nil
}

// escape writes a name as Hive does in a path. One that is too long for that is cut, and ends in a hash.
func escape(name string) string {
	const longest = 240
	var text strings.Builder
	for i, c := range []byte(name) {
		plain := c == '-' || c == '_' || c == '.' || c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'z'
		if plain && (i > 0 || !strings.EqualFold(name, "null") && c != '_') { // an engine takes some names for NULL
			text.WriteByte(c)
		} else {
			fmt.Fprintf(&text, "%%%02X", c)
		}
	}
	if text.Len() > longest {
		return fmt.Sprintf("%s-%.8x", escape(string([]rune(name)[:16])), sha256.Sum256([]byte(name)))
	}
	return text.String()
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

// close finishes the files if all went well, and leaves no temporary one.
func (t *table[T]) close(ctx context.Context, err error) error {
	for p, f := range t.files {
		if err == nil {
			err = t.finish(ctx, p)
		}
		if err != nil {
			_, _ = f.temp.Close(), os.Remove(f.temp.Name()) // either may be done already
		}
	}
	return err
}

// writeTables writes a source's three tables, in files whose names start with stem. With seed,
// a table that gets no rows gets an empty file, since engines refuse one with no files.
func writeTables(ctx context.Context, s query.Source, place Place, stem string, seed bool) (*query.Coverage, error) {
	records, gaps, ledgers := newTable[recordRow](place, "records", stem), newTable[gapRow](place, "gaps", stem), newTable[ledgerRow](place, "ledgers", stem)
	var some *partition
	c, err := query.Scan(ctx, s, func(part *query.Part, rows *partRows) { rows.fill(part) }, func(part *query.Part, rows *partRows) error {
		var closed []ledgerRow
		if part.Ledger != nil {
			closed = append(closed, newLedgerRow(part.Ledger))
		}
		err := cmp.Or(
			records.write(ctx, rows.records, func(r *recordRow) (int64, string) { return r.Time, r.Switch }),
			gaps.write(ctx, rows.gaps, func(r *gapRow) (int64, string) { return r.To, r.Switch }),
			ledgers.write(ctx, closed, func(r *ledgerRow) (int64, string) { return r.Opened, r.Switch }))
		if some == nil && len(records.files) > 0 {
			some = new(slices.MinFunc(slices.Collect(maps.Keys(records.files)), func(a, b partition) int { return records.files[a].used - records.files[b].used }))
		}
		return err
	})
	if seed && some != nil && err == nil && gaps.made == 0 {
		_, err = gaps.file(ctx, *some)
	}
	if seed && some != nil && err == nil && ledgers.made == 0 {
		_, err = ledgers.file(ctx, *some)
	}
	return c, records.close(ctx, gaps.close(ctx, ledgers.close(ctx, err)))
}

// identify returns what the names of a store's files start with.
func identify(path string) string {
	if history, err := store.OpenHistory(path); err == nil && history.ID() != "" {
		return escape(history.ID())
	}
	absolute, _ := filepath.Abs(path)
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(absolute)))
}

const claims = "_stores/"

// claim marks a place as having a store's records.
func claim(ctx context.Context, place Place, id string) error {
	temp, err := place.temp()
	if err != nil {
		return err
	}
	return errors.Join(temp.Close(), place.put(ctx, temp.Name(), claims+id))
}

var errClaimed = errors.New("has an export of this store already, and would get its records twice")

func unclaimed(ctx context.Context, place Place, id string) error {
	taken, err := place.has(ctx, claims+id)
	if taken {
		return fmt.Errorf("%v %w: name another place, or give `collector export` --force to replace it", place, errClaimed)
	}
	return err
}

// Parquet exports a source once. With replace, it takes away this store's earlier files, and no others.
func Parquet(ctx context.Context, s query.Source, place Place, replace bool) (*query.Coverage, error) {
	id := identify(s.Path)
	err := unclaimed(ctx, place, id)
	if _, statErr := os.Stat(progressPath(s.Path, place)); statErr == nil {
		err = fmt.Errorf("`collector serve` exports this store to %v: name another place", place)
	} else if replace && errors.Is(err, errClaimed) {
		err = place.remove(ctx, id+"-")
	}
	if err == nil {
		err = claim(ctx, place, id)
	}
	if err != nil {
		return nil, err
	}
	return writeTables(ctx, s, place, id+"-all", true)
}
