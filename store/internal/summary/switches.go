package summary

import (
	"encoding/binary"

	"github.com/ringtap/ringtap/store/internal/column"
)

// maxSwitches bounds the memory that a malformed file can ask for. Writers stay far below it.
const maxSwitches = 1 << 20

// switchList numbers the switches of a segment, in the order that it first sees them. The zero value is ready for use.
type switchList struct {
	names   []string
	indexOf map[string]uint64
}

func (l *switchList) index(name string) uint64 {
	index, known := l.indexOf[name]
	if known {
		return index
	}
	if l.indexOf == nil {
		l.indexOf = map[string]uint64{}
	}
	index = uint64(len(l.names))
	l.indexOf[name] = index
	l.names = append(l.names, name)
	return index
}

// indexes returns the index of each name. The list must stay within 16 bits.
func (l *switchList) indexes(names []string) []uint16 {
	indexes := make([]uint16, len(names))
	for i, name := range names {
		indexes[i] = uint16(l.index(name))
	}
	return indexes
}

func (l *switchList) appendTo(packed []byte) []byte {
	packed = binary.AppendUvarint(packed, uint64(len(l.names)))
	for _, name := range l.names {
		packed = binary.AppendUvarint(packed, uint64(len(name)))
		packed = append(packed, name...)
	}
	return packed
}

// readSwitches is the reverse of appendTo, for an unpacker that has size bytes in all.
func readSwitches(u *column.Unpacker, size int) []string {
	names := make([]string, u.Number(uint64(min(size, maxSwitches))))
	for i := range names {
		length := u.Number(uint64(size))
		names[i] = string(u.Take(int(length)))
	}
	return names
}
