package statefile

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

var check = testkit.Check

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	got, err := Read(path)
	check(t, err)
	if strings.TrimRight(string(got), " ") != want {
		t.Fatalf("the file has %d bytes that start %.9q, want %d that start %.9q", len(got), got, len(want), want)
	}
}

func TestAFileHasItsLatestContentOfAnyLength(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.json")
	_, err := Read(path)
	if !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("a file that is not there gave %v", err)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for turn := range 20 {
		content := strings.Repeat(string(rune('a'+turn)), random.IntN(2*Reserved))
		check(t, Replace(path, []byte(content), nil))
		wantContent(t, path, content)
	}
}

func TestAFullDiskTakesWhatIsReservedAndSpoilsNothing(t *testing.T) {
	disk := testkit.SmallDisk(t)
	path := filepath.Join(disk, "state.json")
	check(t, Replace(path, []byte("a"), nil))
	testkit.FillDisk(t, disk)

	for _, letter := range []string{"b", "c", "d"} {
		check(t, Replace(path, bytes.Repeat([]byte(letter), Reserved), nil))
		wantContent(t, path, strings.Repeat(letter, Reserved))
	}
	testkit.Says(t, Replace(path, make([]byte, Reserved+1), nil), "no space")
	wantContent(t, path, strings.Repeat("d", Reserved))
	check(t, Replace(path, []byte("e"), nil))
	wantContent(t, path, "e")
}

func TestAReaderThatIsOvertakenReadsAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.json")
	check(t, Replace(path, []byte("aa"), nil))

	overtaken := false
	got, err := readSettled(func() ([]byte, error) {
		if overtaken {
			return os.ReadFile(path)
		}
		overtaken = true
		f, err := os.Open(path)
		check(t, err)
		content := make([]byte, 2)
		_, firstErr := f.Read(content[:1])
		check(t, Replace(path, []byte("bb"), nil))
		check(t, Replace(path, []byte("cc"), nil)) // over the file that is being read
		_, secondErr := f.Read(content[1:])
		return content, errors.Join(firstErr, secondErr, f.Close())
	})
	if string(got) != "cc" || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestAReleasedFileTakesLittleRoomUntilItIsUsedAgain(t *testing.T) {
	disk := testkit.SmallDisk(t)
	path := filepath.Join(disk, "state.json")
	check(t, Replace(path, []byte("a"), nil))
	Release(path)
	wantContent(t, path, "a")
	free := testkit.FillDisk(t, disk)
	testkit.Says(t, Replace(path, make([]byte, Kept+1), nil), "no space")
	for _, letter := range []string{"b", "c"} {
		check(t, Replace(path, bytes.Repeat([]byte(letter), Kept), nil))
		wantContent(t, path, strings.Repeat(letter, Kept))
	}

	free()
	check(t, Replace(path, []byte("d"), nil))
	testkit.FillDisk(t, disk)
	for range 2 {
		check(t, Replace(path, make([]byte, Reserved), nil))
	}
}
