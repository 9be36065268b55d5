package bench

import (
	"errors"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"unsafe"

	"github.com/ringtap/ringtap/internal/engine/clib"
)

// isalLoop is in C so that ISA-L pays for no call from Go. A packet is a Go slice.
const isalLoop = `
#include <stdint.h>
uint32_t crc32_gzip_refl(uint32_t, const unsigned char *, uint64_t);
struct packet { const unsigned char *data; uint64_t length, capacity; };
void isal_loop(uint32_t *sums, const struct packet *packets, uint64_t count, uint64_t rounds) {
	while (rounds--)
		for (uint64_t i = 0; i < count; i++)
			sums[i] = crc32_gzip_refl(0, packets[i].data, packets[i].length);
}`

// isalStage sums the bare bytes of the packets, with no prefix and no masks.
func isalStage(packets [][]byte) (stage, error) {
	dir, err := os.MkdirTemp("", tempPrefix)
	if err != nil {
		return stage{}, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // a leftover in the temporary directory
	library := filepath.Join(dir, "loop.so")
	cc := exec.Command("cc", "-O2", "-shared", "-fPIC", "-o", library, "-x", "c", "-", "-l:libisal.so.2")
	cc.Stdin = strings.NewReader(isalLoop)
	if err := cc.Run(); err != nil {
		return stage{}, errors.New("it needs a C compiler and ISA-L: apt install gcc libisal2")
	}
	var loop clib.Func
	if err := clib.Load(library, map[string]*clib.Func{"isal_loop": &loop}); err != nil {
		return stage{}, err
	}
	return sumStage("icrc-isal", packets, crc32.ChecksumIEEE, func(sums []uint32) {
		loop.Call(uintptr(unsafe.Pointer(&sums[0])), uintptr(unsafe.Pointer(&packets[0])), uintptr(len(packets)), sumRounds)
	}), nil
}
