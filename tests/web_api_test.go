package tests

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/store"
)

// This file holds the answers of the console's API against those of the commands that it shows.

// apiClient calls a console.
type apiClient struct {
	host
	url, token string
	client     *http.Client
}

type apiReply struct {
	status          int
	Answer          json.RawMessage
	Extra           json.RawMessage
	Trust           string
	Notes, Commands []string
	Error           struct{ Message string }
}

// webAPI starts `collector web`.
func (h host) webAPI(flags ...string) apiClient {
	h.Helper()
	p := h.start("collector", append([]string{"web", "--listen", "127.0.0.1:0"}, flags...)...)
	return apiClient{host: h, url: h.await(p, `The console is at (\S+)\s`)[1]}
}

// servedAPI returns a client of the console of a `collector serve`.
func (h host) servedAPI(p *lab.Process) apiClient {
	h.Helper()
	return apiClient{host: h, url: h.await(p, `web=(http\S+)\s`)[1]}
}

func (c apiClient) send(call string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(c.Context(), http.MethodGet, c.url+"api/v1/"+call, nil)
	check(c.T, err)
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	return cmp.Or(c.client, &http.Client{Timeout: time.Minute}).Do(request)
}

// call returns the first object of an answer.
func (c apiClient) call(call string) (reply apiReply) {
	c.Helper()
	response, err := c.send(call)
	check(c.T, err)
	defer func() { check(c.T, response.Body.Close()) }()
	check(c.T, json.NewDecoder(response.Body).Decode(&reply))
	reply.status = response.StatusCode
	return reply
}

func (c apiClient) ask(call string) apiReply {
	c.Helper()
	reply := c.call(call)
	if reply.status != http.StatusOK {
		c.Fatalf("%s: status %d: %s", call, reply.status, reply.Error.Message)
	}
	return reply
}

func (c apiClient) refusesCall(call string, status int, says string) {
	c.Helper()
	reply := c.call(call)
	if reply.status != status || !strings.Contains(reply.Error.Message, says) {
		c.Errorf("%s: want %d and %q, got %d and %q", call, status, says, reply.status, reply.Error.Message)
	}
}

// paste runs a command line as a user would, in a shell that starts in a directory.
func (h host) paste(dir, line string) result {
	h.Helper()
	shell := exec.Command("sh", "-c", line)
	shell.Dir = dir
	shell.Env = append(os.Environ(), "PATH="+binDir+string(os.PathListSeparator)+os.Getenv("PATH"))
	return runToEnd(h.T, shell)
}

// wantPrinted checks that a command line prints some JSON.
func (h host) wantPrinted(line string, want json.RawMessage) {
	h.Helper()
	r := h.paste(h.TempDir(), line+" --json")
	if !reflect.DeepEqual(exactJSON([]byte(r.stdout)), exactJSON(want)) || r.stdout == "" {
		h.Errorf("%s\nprints %.700s%s\nand the console has %.700s", line, r.stdout, r.stderr, want)
	}
}

// exactJSON keeps numbers as text. It returns nil for anything that is no JSON.
func exactJSON(text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}

// Switches whose names a shell, a list of flags and a page could each take for something else.
const (
	oddLeaf  = `-leaf "one", it's`
	oddSpine = "<b>$HOME `spine` \\ é</b>"
)

// oddHistory returns a history of two switches, with connections, a queue pair, packets that die between them, and lost records.
func oddHistory(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "it's a, history")
	w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true})
	check(t, err)
	for hop, name := range []string{oddLeaf, oddSpine} {
		const packets, lost = 600, 3
		b := store.Batch{Switch: name, Epoch: uint32(1 + hop), Clock: store.Clock{Wall: newYear.UnixNano()}}
		for n := range packets {
			diesOnTheLink := hop == 1 && n%100 == 51
			if !diesOnTheLink {
				record := oddRecord(n, hop, uint32(b.Len()))
				record.Seal(b.Epoch)
				b.Records = append(b.Records, record[:]...)
			}
		}
		early, late := b.Slice(0, 500), b.Slice(500+lost, b.Len())
		late.Gap.Lost = lost
		late.GapStart = b.Clock.UnixNano(b.Record(499))
		w.Append(&early)
		w.Append(&late)
		ledger := store.Ledger{Sent: uint64(b.Len()), Collected: uint64(b.Len() - lost), Lost: lost}
		w.CloseStream(&store.ClosedStream{
			Switch: name, Epoch: b.Epoch, Opened: newYear.Add(-time.Hour), Closed: newYear.Add(time.Hour), Exact: true, Ledger: ledger,
		})
	}
	check(t, w.Close())
	return dir
}

// oddRecord returns a hop's record of a packet. Every fourth is RoCE, and the others are of three TCP connections.
func oddRecord(n, hop int, seq uint32) (r store.Record) {
	const tcp, udp, rocePort, send = 6, 17, 4791, 4
	flow := n % 4
	payload := 100 * (1 + flow)
	fields := store.Fields{Seq: seq, Proto: tcp, InPort: 1, OutPort: 2, QueueDepth: uint32(n), Latency: uint32(7 * n), TransportOffset: 20}
	transport := testkit.TCP(uint16(40000+flow), 443, uint32(n/4*payload), 1, ack, nil, payload)
	if flow == 0 {
		fields.Proto = udp
		transport = testkit.UDP(49152, rocePort, payload)
	}
	ip := testkit.IPv4(byte(1+flow), 9, fields.Proto, 0, transport)
	ip = testkit.With(ip, 4, byte(n>>8), byte(n))
	fields.IPHeader = testkit.With(ip, 8, byte(64-hop))[:20]
	fields.TransportHeader = transport[:len(transport)-payload]
	fields.FrameLen = 14 + len(ip)
	fields.SwitchTime = uint64(n*3_000_001 + hop*40_000)
	r.Set(&fields)
	if flow == 0 {
		r.SetRoCE(testkit.With(testkit.RoCE(send, 28, 12, 0), 9, 0, 0, byte(n/4))[:12], 0)
	}
	return r
}

// apiQuestions are the calls whose answer is that of a command.
var apiQuestions = []string{"top", "series", "bursts", "connections", "connection", "drops", "rdma", "records"}

func TestEachAnswerOfTheConsoleIsThatOfItsCommand(t *testing.T) {
	t.Parallel()
	h := host{T: t}
	api := h.webAPI("--store", oddHistory(t))
	narrow := url.Values{
		"switch": {oddLeaf, oddSpine}, "filter": {"not (port 40001) and ip[8] > 1 && len > 10"},
		"since": {newYear.Add(100_000_007).Format(time.RFC3339Nano)},
		"until": {newYear.Add(1700 * time.Millisecond).Format(time.RFC3339Nano)},
	}.Encode()
	path := url.Values{"path": {oddLeaf, oddSpine}}.Encode()
	calls := []string{
		"top?group=switch,src/31&by=queue&top=3", "top?peaks=true&by=packets",
		"series?group=switch,sport&top=2&listed=5&by=latency&step=1500us", "series?by=packets&peaks=true&step=90s",
		"bursts?interval=2500us&group=sport&top=2&flows=1", "connections?by=duration&top=2&outcome=open,closed",
		"rdma?by=packets&top=1", "records?limit=7", "drops?" + path, "drops?filter=port+40003", "drops?limit=5&filter=port+40003",
	}
	for _, name := range apiQuestions {
		calls = append(calls, name, name+"?"+narrow)
	}
	for _, call := range calls {
		reply := api.ask(call)
		h.wantPrinted(reply.Commands[0], reply.Answer)
		if bytes.Contains(reply.Answer, []byte(`"matched":0`)) {
			t.Errorf("%s has nothing to compare: %s", call, reply.Answer)
		}
	}
}

func TestTheFurtherCommandsOfTheConsoleGiveTheRestOfAView(t *testing.T) {
	t.Parallel()
	h := host{T: t}
	api := h.webAPI("--store", oddHistory(t))
	type extra struct{ Top, Timeline, Segments json.RawMessage }

	series := api.ask("series?group=sport&top=1&listed=3&peaks=true")
	h.wantPrinted(series.Commands[1], decode[extra](t, string(series.Extra))[0].Top)
	connection := api.ask("connection")
	h.wantPrinted(connection.Commands[1], decode[extra](t, string(connection.Extra))[0].Timeline)
	h.wantPrinted(connection.Commands[2], decode[extra](t, string(connection.Extra))[0].Segments)

	dir := t.TempDir()
	h.paste(dir, api.ask("records?filter=tcp").Commands[1])
	want, err := os.ReadFile(filepath.Join(dir, "ringtap.pcapng"))
	check(t, err)
	response, err := api.send("export?filter=tcp")
	check(t, err)
	defer func() { check(t, response.Body.Close()) }()
	got, err := io.ReadAll(response.Body)
	check(t, err)
	if !bytes.Equal(got, want) {
		t.Errorf("the download has %d bytes, and is not the command's file of %d", len(got), len(want))
	}
}

func TestEachRowOfTheConsoleLeadsToItsPackets(t *testing.T) {
	t.Parallel()
	h := host{T: t}
	api := h.webAPI("--store", oddHistory(t))
	type lead struct {
		Filter string
		Switch string
		Span   struct{ From, To string }
	}
	type row struct{ Packets int }
	for call, list := range map[string]string{"bursts?interval=100ms": "bursts", "connections": "connections", "rdma": "queue_pairs"} {
		reply := api.ask(call)
		rows := decode[[]row](t, string(decode[map[string]json.RawMessage](t, string(reply.Answer))[0][list]))
		leads := decode[struct{ Leads []lead }](t, string(reply.Extra))[0].Leads
		if len(rows) == 0 || len(leads) == 0 || len(leads) != len(rows[0]) {
			t.Fatalf("%s has %d leads for %.300s", call, len(leads), reply.Answer)
		}
		for i, l := range leads {
			scope := url.Values{"filter": {l.Filter}, "switch": {cmp.Or(l.Switch, oddLeaf)}, "since": {l.Span.From}, "until": {l.Span.To}}
			records := decode[struct{ Records []record }](t, string(api.ask("records?"+scope.Encode()).Answer))[0].Records
			if len(records) != rows[0][i].Packets {
				t.Errorf("%s: %+v leads to %d packets of %d", call, l, len(records), rows[0][i].Packets)
			}
		}
	}
}

func TestAConsoleOverCollectorsSaysWhichDoNotAnswer(t *testing.T) {
	t.Parallel()
	h := host{T: t}
	_, alive := h.serveHistory(oddHistory(t))
	process, stopped := h.serveHistory(t.TempDir())
	api := h.webAPI("--collector", alive, "--collector", stopped)
	alone := h.webAPI("--collector", stopped)
	for _, name := range apiQuestions {
		reply := api.ask(name)
		h.wantPrinted(reply.Commands[0], reply.Answer)
	}

	process.Stop()
	for _, name := range append([]string{"losses"}, apiQuestions...) {
		reply := api.ask(name)
		if reply.Trust != "partial" || !strings.Contains(strings.Join(reply.Notes, "\n"), stopped) {
			t.Errorf("%s has the trust %q, and the notes %q", name, reply.Trust, reply.Notes)
		}
		alone.refusesCall(name, http.StatusBadGateway, stopped)
	}
	if !decode[partialAnswer](t, string(api.ask("status").Answer))[0].names(stopped) {
		t.Errorf("the status does not name %s", stopped)
	}
	api.refusesCall("export?filter=udp", http.StatusBadGateway, stopped)
	alone.refusesCall("range", http.StatusBadGateway, stopped)
}

func TestAConsoleRefusesAFilterOnPayloadAsTheCommandsDo(t *testing.T) {
	t.Parallel()
	api := host{T: t}.webAPI("--store", oddHistory(t))
	api.refusesCall("top?filter="+url.QueryEscape("tcp[40:4]=77"), http.StatusUnprocessableEntity, "no record holds payload")
}

func TestAConsoleCountsNoHistoryTwice(t *testing.T) {
	t.Parallel()
	h := host{T: t}
	dir := oddHistory(t)
	_, collector := h.serveHistory(dir)
	twice := h.webAPI("--store", dir, "--collector", collector)
	for _, name := range append([]string{"losses", "export", "top?group=switch"}, apiQuestions...) {
		twice.refusesCall(name, http.StatusInternalServerError, "would count twice")
	}

	once := h.webAPI("--store", dir, "--store", dir+"/.")
	h.wantPrinted(h.webAPI("--store", dir).ask("top").Commands[0], once.ask("top").Answer)
}
