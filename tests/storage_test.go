package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

func TestAFullDiskNeverStopsCollection(t *testing.T) {
	h, dir := newHost(t), t.TempDir()
	check(t, exec.Command("mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", dir).Run())
	t.Cleanup(func() { check(t, exec.Command("umount", dir).Run()) })
	s := newSite(h, "soft", 1, "collector: c1, dscp: 0", "--store", dir, "--buffer", "disk", "--ring", "1MiB")
	r, ballast := s.racks[0], filepath.Join(dir, "ballast")
	if os.WriteFile(ballast, make([]byte, 8<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	h.await(r.process, "cannot write the history.*no space left")
	r.awaitMetric(7471, "ringtap_history_failing", 1)
	_ = os.WriteFile(ballast+"2", make([]byte, 8<<20), 0o600) // fills the space that the collector's failed write has freed
	s.editConfig("dscp: 0", "dscp: 1")
	h.await(r.process, "a stream gets a ring in memory")
	r.awaitRecords()
	check(t, os.Remove(ballast))
	h.await(r.process, "writing the history again")
	if len(h.query(dir)) == 0 {
		t.Error("a query beside the writer finds nothing")
	}
	b := s.finish()
	r.process.Stop()
	unstored := b.Streams[0].Unstored + b.Streams[1].Unstored
	if b.Collected != s.offered.Load() || unstored == 0 || uint64(len(h.query(dir))) != b.Collected-unstored {
		t.Errorf("%d packets gave %+v, and %d in the history", s.offered.Load(), b, len(h.query(dir)))
	}
}

func TestTwoCollectorsCannotShareADirectory(t *testing.T) {
	h, dir := host{T: t}, t.TempDir()
	serve := "collector serve --engine memory --listen 127.0.0.1:0 "
	h.serve("collector", strings.Fields(serve + "--store " + dir + "/a --ring-dir " + dir + "/b")[1:]...)
	h.refuses(strings.Fields(serve+"--store "+dir+"/a"), "another collector", dir)
	h.refuses(strings.Fields(serve+"--ring-dir "+dir+"/b"), "another collector", dir)
}

func TestCollectorConfigAsPeopleTypeIt(t *testing.T) {
	h := host{T: t}
	settings := func(text string, flags ...string) string {
		path := testkit.WriteFile(t, "collector.yaml", text)
		printed := h.run("collector", append([]string{"serve", "--check", "--config", path}, flags...)...).stdout
		return strings.ReplaceAll(printed, filepath.Dir(path), "HERE")
	}
	want := settings("ring: 1MiB\nstore: history\nstore_switch: [a, b]\ninsecure: true\n")
	for _, line := range []string{
		`ring: "1MiB"`, `store: "HERE/history"`, `store_switch: ["a","b"]`, `insecure: "true"`, `listen: "127.0.0.1:7470"`,
	} {
		if !strings.Contains(want, line+"\n") {
			t.Errorf("%s is not in:\n%s", line, want)
		}
	}
	const untidy = "\ufeff# mine\r\nRING: 2MiB\r\nStore: 'history'\r\nstore-switch:\r\n  - a\r\n  - b\r\ninsecure: Yes\r\n"
	got := settings(untidy, "--ring", "1MiB")
	if got != want {
		t.Errorf("got:\n%s", got)
	}
	again := settings(strings.ReplaceAll(want, "HERE/", ""))
	if again != want {
		t.Errorf("its own output reads as:\n%s", again)
	}
	for text, says := range map[string]string{
		"\nstore_max_sise: 1G": `:2: unknown key "store_max_sise": did you mean "store_max_size"`,
		"ring: big":            ":1: ring",
		"ring:":                "the value is missing",
	} {
		h.refuses([]string{"collector", "serve", "--config", testkit.WriteFile(t, "collector.yaml", text)}, says)
	}
	config := testkit.WriteFile(t, "c.yaml", "interface: absent9\nlisten: "+freeAddress(t))
	if err := h.diagnosis("collector doctor --config "+config, finding{"link", "fault", "absent9"}); err != nil {
		t.Error(err)
	}
}

func TestEverydayCapturesTakeAtMost12BytesARecord(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(filepath.Dir(testkit.PublicCaptures(t)[0]), "..", "corpus", "*.pcap"))
	if len(paths) == 0 {
		t.Skip("there are no public captures in the corpus")
	}
	for _, path := range paths {
		dir := t.TempDir()
		h := host{T: t}
		h.run("collector", "demo", "--pcap", path, "--link", "memory", "--store", dir)
		records := strings.Count(h.run("collector", "query", "--store", dir, "--format", "jsonl").stdout, "\n")
		files, err := os.ReadDir(dir)
		check(t, err)
		var size int64
		for _, file := range files {
			info, err := file.Info()
			check(t, err)
			size += info.Size()
		}
		if size > 12*int64(records) {
			t.Errorf("the %d records of %s take %d bytes", records, path, size)
		}
	}
}
