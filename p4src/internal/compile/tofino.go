package compile

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// droppedSelect is the assembler's warning about the output of a p4c that drops the parsers' selects.
const droppedSelect = "Can't match parser state"

// Tofino compiles and assembles the TNA program for both chips, and returns the P4Info that they share.
func Tofino(root string) ([]byte, error) {
	var infos [2][]byte
	var errs [2]error
	var jobs sync.WaitGroup
	jobs.Go(func() { infos[0], errs[0] = fit(root, "tofino", "tna") })
	jobs.Go(func() { infos[1], errs[1] = fit(root, "tofino2", "t2na") })
	jobs.Wait()
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	asTNA := bytes.Replace(infos[1], []byte(`"t2na"`), []byte(`"tna"`), 1) // they may differ in the architecture's name
	if !bytes.Equal(asTNA, infos[0]) {
		return nil, errors.New("the two chips' P4Infos differ")
	}
	return infos[0], nil
}

// fit compiles for one chip, and returns the P4Info. It leaves the compiler's output
// in build/TARGET below root, where a controller's config can name it.
func fit(root, target, arch string) ([]byte, error) {
	out := filepath.Join("build", target)
	if err := os.RemoveAll(filepath.Join(root, out)); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Join(root, out), 0o755); err != nil {
		return nil, err
	}
	info := filepath.Join(out, "p4info.txtpb")
	cmd := exec.Command("p4c", "--target", target, "--arch", arch, "--p4runtime-force-std-externs", "--p4runtime-files", info,
		"-Xp4c=--disable-parse-max-depth-limit", "-o", out, "tna/ringtap.p4")
	cmd.Dir = root
	output, err := cmd.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("p4c for %s: %w\n%s", target, err, output)
	}
	if bytes.Contains(output, []byte(droppedSelect)) {
		return nil, fmt.Errorf("this p4c drops the parsers' selects for %s: use one with the fix that docs/tofino.md names", target)
	}
	return os.ReadFile(filepath.Join(root, info))
}
