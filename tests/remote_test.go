package tests

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/platform/rpc"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// This file asks questions of running collectors, and of several sources at once.

const demoRecords = 3000

// demoHistory returns a history of generated traffic, which lacks 10 records.
func (h host) demoHistory(seed int) string {
	dir := h.TempDir()
	h.run("collector", "demo", "--link", "memory", "--count", fmt.Sprint(demoRecords+10), "--drop", "100-109",
		"--seed", fmt.Sprint(seed), "--store", dir)
	return dir
}

func (h host) serveHistory(dir string, flags ...string) (*lab.Process, string) {
	return h.serve("collector", append([]string{"serve", "--engine", "memory", "--listen", "127.0.0.1:0", "--store", dir}, flags...)...)
}

type partialAnswer struct {
	Partial    bool
	Unanswered []struct{ Collector, Error string }
}

func (a partialAnswer) names(collectors ...string) bool {
	var named []string
	for _, u := range a.Unanswered {
		named = append(named, u.Collector)
	}
	return a.Partial && slices.Equal(named, collectors)
}

func TestEveryQuestionHasTheSameAnswerFromACollector(t *testing.T) {
	t.Parallel()
	h := host{T: t}
	a, b := h.demoHistory(1), h.demoHistory(2)
	_, collectorA := h.serveHistory(a)
	_, collectorB := h.serveHistory(b)
	client := h.query(a, "--limit", "1")[0].Src
	for _, question := range []string{
		"query --json",
		"query --format csv --limit 7 host " + client,
		"flows --json",
		"top --json --group src/24,dport",
		"top --json --group out_port --peaks",
		"series --json --step 1s --group proto not host " + client,
		"bursts --json",
		"connections --json",
		"smc --json",
		"export --out - tcp",
	} {
		ask := func(sources ...string) result {
			return h.run("collector", append(strings.Fields(question), sources...)...)
		}
		local := ask("--store", a)
		if len(local.stdout) < 100 || ask("--collector", collectorA) != local {
			t.Errorf("%s has another answer from the collector than:\n%.500s%s", question, local.stdout, local.stderr)
		}
		merged := ask("--store", a, "--store", b)
		mixed := ask("--store", a, "--collector", collectorB, "--store", a+"/.")
		if mixed.stdout != merged.stdout && !strings.Contains(question, "--limit") {
			t.Errorf("%s has another answer from a store and a collector than:\n%.500s", question, merged.stdout)
		}
	}

	both := decode[record](t, h.run("collector", "query", "--format", "jsonl", "--collector", collectorB, "--collector", collectorA).stdout)
	byTime := func(x, y record) int { return x.Time.Compare(y.Time) }
	if len(both) != 2*demoRecords || !slices.IsSortedFunc(both, byTime) {
		t.Errorf("two collectors have %d records, or those are out of order", len(both))
	}
	nothing := h.run("collector", "flows", "--collector", collectorA, "--store", b, "host", "192.0.2.99").stderr
	if !strings.Contains(nothing, "20 of 6,020 records are missing") || !strings.Contains(nothing, "with 6,000 records") {
		t.Errorf("it says %s", nothing)
	}
	h.refuses([]string{"collector", "flows", "--store", a, "--collector", collectorA}, a, collectorA, "count twice")
}

func TestParquetOfSeveralSourcesHasEachOnce(t *testing.T) {
	t.Parallel()
	h, out := host{T: t}, t.TempDir()
	a, b := h.demoHistory(1), h.demoHistory(2)
	followed := t.TempDir()
	_, collector := h.serveHistory(b, "--export", followed)
	export := []string{"collector", "export", "--format", "parquet", "--out"}
	said := h.run("collector", slices.Concat(export[1:], []string{out, "--store", a, "--collector", collector})...).stderr
	claims, _ := os.ReadDir(filepath.Join(out, "_stores"))
	if !strings.Contains(said, "6,000 records exported") || len(claims) != 2 {
		t.Errorf("it made %d claims, and says %s", len(claims), said)
	}
	h.refuses(append(export, out, "--store", b), "twice")
	h.refuses(append(export, followed, "--force", "--collector", collector), "exports this store")
}

func TestACollectorThatDoesNotAnswerIsNamed(t *testing.T) {
	t.Parallel()
	h := host{T: t}
	_, alive := h.serveHistory(h.demoHistory(1))
	process, frozen := h.serveHistory(t.TempDir())
	process.Signal(syscall.SIGSTOP)
	defer process.Signal(syscall.SIGCONT)
	process, stopped := h.serveHistory(t.TempDir())
	process.Stop()
	all := []string{"--json", "--collector", frozen, "--collector", alive, "--collector", stopped}

	r := h.try("collector", append([]string{"flows"}, all...)...)
	coverage := decode[struct {
		Coverage struct {
			partialAnswer
			Matched int
		}
	}](t, r.stdout)[0].Coverage
	if r.code != 1 || coverage.Matched != demoRecords || !coverage.names(frozen, stopped) || !strings.Contains(r.stderr, "is partial") {
		t.Errorf("exit %d, with %+v and %s", r.code, coverage, r.stderr)
	}

	if strings.Contains(r.stderr, "TLS") || !strings.Contains(r.stderr, frozen+" does not answer") {
		t.Errorf("it says %s", r.stderr)
	}

	r = h.try("collector", append([]string{"status"}, all...)...)
	statuses := decode[struct {
		partialAnswer
		Collectors []struct{ Collector string }
	}](t, r.stdout)[0]
	if r.code != 1 || !statuses.names(frozen, stopped) || len(statuses.Collectors) != 1 || statuses.Collectors[0].Collector != alive {
		t.Errorf("exit %d, with %s", r.code, r.stdout)
	}
	h.refuses([]string{"collector", "flows", "--collector", stopped}, stopped, "does not answer")
}

func TestAReaderCanLookAndCannotTouchAStream(t *testing.T) {
	t.Parallel()
	h, readersDir := host{T: t}, t.TempDir()
	operator := issueCertificates(t, t.TempDir())
	reader := issueCertificates(t, readersDir)
	reader[1] = operator[1] // it trusts the collector's authority, and has a certificate from another
	flags := append([]string{"--read-listen", "127.0.0.1:0", "--read-tls-ca", filepath.Join(readersDir, "ca.pem")}, operator...)
	process, main := h.serveHistory(h.demoHistory(1), flags...)
	readOnly := h.await(process, `read_only=(\S+)`)[1]

	h.run("collector", append([]string{"status", "--collector", readOnly}, reader...)...)
	records := h.run("collector", append([]string{"query", "--format", "jsonl", "--collector", readOnly}, reader...)...).stdout
	if strings.Count(records, "\n") != demoRecords {
		t.Errorf("it has %d records", strings.Count(records, "\n"))
	}
	h.await(h.start("collector", append([]string{"tail", "--collector", readOnly}, reader...)...), "following")
	h.refuses(append([]string{"collector", "status", "--collector", main}, reader...), main)

	conn, err := rpc.Dial(readOnly, rpc.Security{CA: reader[1], Cert: reader[3], Key: reader[5]})
	check(t, err)
	defer func() { check(t, conn.Close()) }()
	for _, method := range api.CollectorService_ServiceDesc.Methods {
		name := "/" + api.CollectorService_ServiceDesc.ServiceName + "/" + method.MethodName
		err := conn.Invoke(context.Background(), name, new(api.GetStatusRequest), new(api.GetStatusResponse))
		isRefused := status.Code(err) == codes.PermissionDenied
		if isRefused == (method.MethodName == "GetStatus") {
			t.Errorf("%s gives %v", name, err)
		}
	}

	h.refuses([]string{"collector", "serve", "--check", "--read-listen", "192.0.2.1:7472"}, "--read-listen", "--insecure")
	h.refuses([]string{"collector", "serve", "--check", "--read-tls-ca", reader[1]}, "give --read-listen")
	h.refuses([]string{"collector", "serve", "--check", "--query-cpu", "2"}, "1% to 100%")
}

func TestTailWritesPcapngAndOutlivesOneOfItsCollectors(t *testing.T) {
	t.Parallel()
	h := newHost(t)
	_, in := h.startTap()
	other, otherAddress := h.serveHistory(t.TempDir())
	path := filepath.Join(t.TempDir(), "live.pcapng")
	command := []string{"collector", "tail", "--collector", "127.0.0.1:7470", "--collector", otherAddress, "--out", path, "--limit", "50"}
	tail := h.start("collector", command[1:]...)
	h.await(tail, "following "+otherAddress)
	other.Stop()
	h.await(tail, otherAddress+" broke off")

	twice := h.start("collector", "tail", "--collector", "127.0.0.1:7470", "--collector", "localhost:7470")
	h.await(twice, "following localhost")

	var frames [][]byte
	for i := range uint32(60) {
		frames = append(frames, segment(1000, i, ack, 0))
	}
	in.send(t, frames...)
	h.await(tail, "50 records; .*partial.*"+otherAddress)
	h.await(twice, "would count twice")
	<-tail.Exited()
	packets := testkit.Tshark(t, path, "tcp.srcport == 1000", "tcp.seq_raw")
	if len(packets) != 50 || packets[49]["tcp.seq_raw"] != "49" || tail.Stop().ExitCode() != 1 {
		t.Errorf("tshark reads %v", packets)
	}
	h.refuses(command, path, "--force")
	h.refuses(append(command, "--format", "csv"), "--out is for pcapng")

	streams := decode[struct{ Streams []struct{ Collector string } }](t,
		h.try("collector", "status", "--json", "--collector", otherAddress, "--collector", "127.0.0.1:7470").stdout)[0].Streams
	if len(streams) != 1 || streams[0].Collector != "127.0.0.1:7470" {
		t.Errorf("the streams are %+v", streams)
	}
}

func TestAGroupCanReadAHistoryAndNothingMore(t *testing.T) {
	t.Parallel()
	const user, group, otherGroup = 4321, 4322, 4323
	h := newHost(t)
	dir := h.demoHistory(1)
	program := filepath.Join(filepath.Dir(dir), "collector")
	check(t, exec.Command("install", "-m", "755", filepath.Join(binDir, "collector"), program).Run())
	check(t, os.Chmod(filepath.Dir(dir), 0o755))
	as := func(gid uint32, name string, args ...string) result {
		cmd := exec.Command(name, args...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: gid}}
		return runToEnd(t, cmd)
	}
	denied := as(group, program, "flows", "--store", dir)
	if denied.code != 2 || !strings.Contains(denied.stderr, "--store-group") {
		t.Fatalf("before it is shared, the history gives %+v", denied)
	}

	_, in := h.startTap("--store", dir, "--store-group", fmt.Sprint(group))
	in.send(t, segment(1000, 1, ack, 0))
	testkit.Eventually(t, func() error {
		r := as(group, program, "query", "--json", "--store", dir)
		if !strings.Contains(r.stderr, "3,001 records") || !strings.Contains(r.stdout, `"open_streams":1`) {
			return fmt.Errorf("it says %s", r.stderr)
		}
		return nil
	})
	if as(otherGroup, program, "flows", "--store", dir).code != 2 {
		t.Error("another group can read it")
	}
	writable := as(group, "find", dir, "-writable")
	if writable.code != 0 || writable.stdout != "" {
		t.Errorf("the group can write to %+v", writable)
	}
	h.refuses([]string{"collector", "serve", "--check", "--store", dir, "--store-group", "no such group"}, "is no group")
}

func TestSumsFromACollectorHoldUnderScatteredLoss(t *testing.T) {
	t.Parallel()
	h, dir := host{T: t}, t.TempDir()
	sent := h.demo("--link memory --count 100k --rate max --drop 2%", "--store", dir)
	_, address := h.serveHistory(dir)
	answer := h.run("collector", "top", "--collector", address, "--group", "proto", "--format", "csv")
	var packets uint64
	for _, row := range strings.Split(strings.TrimSpace(answer.stdout), "\n")[1:] {
		count, err := strconv.ParseUint(strings.Split(row, ",")[1], 10, 64)
		check(t, err)
		packets += count
	}
	if packets != sent.Collected || strings.Contains(answer.stderr, "damaged") {
		t.Errorf("the groups have %d of %d packets: %s", packets, sent.Collected, answer.stderr)
	}
}
