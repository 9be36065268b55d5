package released

import (
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// These tests run each benchmark briefly, for its fields. None looks at a figure.

func TestBenchLossFields(t *testing.T) {
	b := subject(t)
	dir := t.TempDir()
	sweep := strings.Fields("loss --json --link memory --runs 1 --duration 100ms --rates 40k --ring 8KiB --find-max")

	fields := list{}
	fields.addJSON(t, "bench loss --json", output(t, b.command("bench", append(sweep, "--dir", t.TempDir(), "--out", dir)...)))
	columns := list{}
	for _, path := range filesBelow(t, dir, ".csv") {
		columns.addCSV(t, "bench loss", readFile(t, dir, path))
	}
	guardJSON(t, "bench-loss-json.tsv", fields)
	guard(t, "bench-loss-csv.tsv", columns)
}

func TestBenchComparisonFields(t *testing.T) {
	b := subject(t)
	for _, comparison := range []struct {
		name    string
		flags   string
		lacking error
	}{
		{name: "cpu", flags: "--duration 100ms"},
		{name: "scale", flags: "--duration 100ms --ring 128MiB --streams 2"},
		{name: "disk", flags: "--size 1MiB --runs 1", lacking: testkit.Program("tshark")},
		{name: "query", flags: "--records 10k --tshark-records 1k", lacking: testkit.Program("tshark")},
		{name: "peers", flags: "--duration 100ms --runs 1 --rate 50k", lacking: lab.CheckNamespaces()},
	} {
		t.Run(comparison.name, func(t *testing.T) {
			testkit.Need(t, comparison.lacking)
			t.Parallel()
			command := comparison.name + " --json"
			fields := list{}
			fields.addJSON(t, "bench "+command, output(t, b.command("bench", strings.Fields(command+" "+comparison.flags)...)))
			guardJSON(t, "bench-"+comparison.name+"-json.tsv", fields)
		})
	}
}
