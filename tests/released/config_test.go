package released

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// strangeKey is near to no key, so a program that refuses it lists all the keys that it takes in that place.
const strangeKey = "zzzzzzzzzzzzzzzzzzzzzzzz"

var knownKeys = regexp.MustCompile(`unknown key "` + strangeKey + `": use one of (.+)`)

// configFile is a kind of config file. The soft switch has none.
type configFile struct {
	program string
	// checkArgs make the program read the file that follows them, and start nothing.
	checkArgs []string
	// valid is the least that the program accepts, as JSON. A single value stands for a list of one.
	valid string
}

var configFiles = []configFile{
	{program: "collector", checkArgs: []string{"serve", "--check", "--config"}, valid: `{}`},
	{program: "controller", checkArgs: []string{"check", "--config"}, valid: `{
		"collectors": {"name": "c", "address": "127.0.0.1:1"},
		"switches": {
			"name": "s", "address": "127.0.0.1:2", "target": "soft",
			"telemetry": {"collector": "c", "port": 3, "mac": "02:00:00:00:00:01", "ip": "127.0.0.1"}
		}
	}`},
}

func TestConfigKeys(t *testing.T) {
	b := subject(t)
	now := list{}
	for _, file := range configFiles {
		now.addKeysBelow(t, b, file)
	}
	guard(t, "config.tsv", now)
}

// addKeysBelow adds the keys that a config file can have below a path of keys, at any depth.
func (l list) addKeysBelow(t *testing.T, b *build, file configFile, path ...string) {
	t.Helper()
	config := testkit.WriteFile(t, "config.yaml", withStrangeKey(t, file.valid, path))
	_, refusal := try(b.command(file.program, slices.Concat(file.checkArgs, []string{config})...))
	if refusal == nil {
		t.Fatalf("%s takes an unknown key below %q", file.program, path)
	}
	match := knownKeys.FindStringSubmatch(refusal.Error())
	if match == nil {
		return // the path leads to a plain value
	}

	for key := range strings.SplitSeq(match[1], ", ") {
		below := slices.Concat(path, []string{key})
		l[file.program+" "+strings.Join(below, ".")] = "key"
		l.addKeysBelow(t, b, file, below...)
	}
}

// withStrangeKey returns a config that has strangeKey below a path of keys. It is JSON, which is also YAML.
func withStrangeKey(t *testing.T, valid string, path []string) []byte {
	t.Helper()
	root := decode[map[string]any](t, valid)
	place := root
	for _, key := range path {
		below, isMap := place[key].(map[string]any)
		if !isMap {
			below = map[string]any{}
			place[key] = below
		}
		place = below
	}
	place[strangeKey] = 1

	config, err := json.Marshal(root)
	check(t, err)
	return config
}
