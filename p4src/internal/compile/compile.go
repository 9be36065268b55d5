// Package compile runs p4c on the switch programs, and says which sources its output came from.
package compile

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// V1ModelCompiler is the program that V1Model needs on PATH.
const V1ModelCompiler = "p4c-bm2-ss"

// SourceHash returns a digest of the P4 files that an architecture's build reads.
// root is the p4src directory.
func SourceHash(root, arch string) (string, error) {
	digest := sha256.New()
	for _, dir := range []string{"include", arch} {
		paths, err := filepath.Glob(filepath.Join(root, dir, "*.p4"))
		if err != nil || len(paths) == 0 {
			return "", fmt.Errorf("no P4 files in %s", filepath.Join(root, dir))
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				return "", err
			}
			digest.Write(fmt.Appendf(nil, "%s/%s %d\n%s", dir, filepath.Base(path), len(text), text))
		}
	}
	return fmt.Sprintf("%x\n", digest.Sum(nil)), nil
}

// V1Model compiles source, a path below root, to out+".json" and out+".p4info.txtpb".
func V1Model(root, source, out string) error {
	info := out + ".p4info.txtpb"
	cmd := exec.Command(V1ModelCompiler, "--Werror", "-I", "v1model", "--p4runtime-files", info, "-o", out+".json", source)
	cmd.Dir = root
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", V1ModelCompiler, err, output)
	}
	return dropSourceInfo(out + ".json")
}

// dropSourceInfo takes the debugging references out of BMv2's JSON: they are
// half its size, and name the compiler's own files.
func dropSourceInfo(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var program any
	if err := json.Unmarshal(text, &program); err != nil {
		return err
	}
	deleteKey(program, "source_info")
	text, err = json.Marshal(program)
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// deleteKey deletes a key from every object in a tree of JSON.
func deleteKey(node any, key string) {
	switch node := node.(type) {
	case map[string]any:
		delete(node, key)
		for _, child := range node {
			deleteKey(child, key)
		}
	case []any:
		for _, child := range node {
			deleteKey(child, key)
		}
	}
}
