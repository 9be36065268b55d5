package bench

import (
	"errors"

	"github.com/ringtap/ringtap/store"
)

// rings is one ring for each of some streams.
type rings []*store.Ring

func newRings(streams int, size int64) (rings, error) {
	var r rings
	for range streams {
		ring, err := store.NewRing(store.RingOptions{Size: size, Epoch: store.NewEpoch()})
		if err != nil {
			return nil, errors.Join(err, r.Close())
		}
		r = append(r, ring)
	}
	return r, nil
}

func (r rings) Close() (err error) {
	for _, ring := range r {
		err = errors.Join(err, ring.Close())
	}
	return err
}

// slotOf returns the slot in which the record with a number belongs.
func slotOf(ring *store.Ring, number uint64) *store.Record {
	return recordAt(ring.Bytes(), int(number%ring.Slots()))
}

func recordAt(records []byte, i int) *store.Record {
	return (*store.Record)(records[i*store.RecordSize:])
}
