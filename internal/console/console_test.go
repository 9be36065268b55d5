package console

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/query/scan"
	"github.com/ringtap/ringtap/store"
)

// This file has what the tests share: a history whose content they know, and a way to ask about it.

var (
	check = testkit.Check
	start = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
)

// The history has a block for each second, and a record for each 10 ms. The last numbers of one second are lost.
const (
	storedSeconds = 20
	perSecond     = 100
	lossySecond   = 12
	lostRecords   = 7
	frameLength   = 100
	ownAddress    = "127.0.0.1:8080"
)

// questions are the calls that give a reply.
var questions = []string{"losses", "series", "top", "bursts", "connections", "connection", "drops", "rdma", "records"}

// segments returns records from a number on. Each is a TCP segment whose sequence number is the record's, from one of four hosts.
func segments(first, count int) store.Batch {
	b := store.Batch{Switch: "leaf", Epoch: 1, First: uint64(first), Clock: store.Clock{Wall: start.UnixNano()}}
	b.Records = make([]byte, count*store.RecordSize)
	for i := range count {
		const tcp, ack = 6, 0x10
		number := first + i
		segment := testkit.TCP(40000, 443, uint32(number), 1, ack, nil, 0)
		b.Record(i).Set(&store.Fields{
			Seq: uint32(number), Proto: tcp, FrameLen: frameLength, SwitchTime: uint64(timeOf(number).Sub(start)),
			IPHeader: testkit.IPv4(byte(number%4), 9, tcp, 0, segment)[:20], TransportOffset: 20, TransportHeader: segment,
		})
		b.Record(i).Seal(b.Epoch)
	}
	return b
}

func timeOf(number int) time.Time { return start.Add(time.Duration(number) * time.Second / perSecond) }

func writeHistory(t testing.TB) (dir string) {
	dir = t.TempDir()
	w, err := store.CreateHistory(dir, store.HistoryOptions{Wait: true})
	check(t, err)
	for second := range storedSeconds {
		b := segments(second*perSecond, perSecond)
		if second == lossySecond {
			b = b.Slice(0, perSecond-lostRecords)
		}
		if second == lossySecond+1 {
			b.Gap.Lost = lostRecords
			b.GapStart = timeOf(second*perSecond - lostRecords - 1).UnixNano()
		}
		w.Append(&b)
		w.Flush()
	}
	const sent = storedSeconds * perSecond
	ledger := store.Ledger{Sent: sent, Collected: sent - lostRecords, Lost: lostRecords}
	w.CloseStream(&store.ClosedStream{Switch: "leaf", Epoch: 1, Opened: start, Closed: timeOf(sent), Exact: true, Ledger: ledger})
	check(t, w.Close())
	return dir
}

// configOver returns the settings of a console on loopback, over the history in a directory.
func configOver(dir string) Config {
	return Config{
		Open:    func() (scan.Source, error) { return scan.Open(dir) },
		Program: "collector", SourceFlags: []string{"--store", "history"},
		Access: Access{Address: ownAddress}, Limits: AtOnce(32), Memory: 256 << 20,
	}
}

func newConsole(t testing.TB) *Console { return New(configOver(writeHistory(t))) }

// request returns a GET of a path, with headers as names and values in turn.
func request(ctx context.Context, path string, headers ...string) *http.Request {
	r := httptest.NewRequestWithContext(ctx, http.MethodGet, "http://"+ownAddress+path, nil)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	return r
}

func (c *Console) record(r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	c.ServeHTTP(w, r)
	return w
}

func (c *Console) get(t testing.TB, call string, headers ...string) *httptest.ResponseRecorder {
	return c.record(request(t.Context(), "/api/v1/"+call, headers...))
}

// ask makes a call that must succeed.
func ask[T any](t testing.TB, c *Console, call string) (reply T) {
	t.Helper()
	w := c.get(t, call)
	if w.Code != http.StatusOK {
		t.Fatalf("%s: status %d, with %s", call, w.Code, w.Body)
	}
	check(t, json.Unmarshal(w.Body.Bytes(), &reply))
	return reply
}

// wantRefusal checks that a response is an error of the API, whose message has some text.
func wantRefusal(t testing.TB, w *httptest.ResponseRecorder, status int, says string) refusal {
	t.Helper()
	var got struct{ Error refusal }
	err := json.Unmarshal(w.Body.Bytes(), &got)
	isJSON := err == nil && w.Header().Get("Content-Type") == "application/json" && w.Header().Get("Content-Disposition") == ""
	if !isJSON || w.Code != status || got.Error.Status != status || !strings.Contains(got.Error.Message, says) {
		t.Errorf("want %d and %q, got %d and %.300s with %v", status, says, w.Code, w.Body, w.Header())
	}
	return got.Error
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// between returns the parameters of the range from one record's time up to another's.
func between(first, end int) string {
	return "since=" + timeOf(first).Format(time.RFC3339Nano) + "&until=" + timeOf(end).Format(time.RFC3339Nano)
}

// lines makes a call through a real server, and returns a reader of its objects. The call ends with hangUp, or with the test.
func lines(t *testing.T, c *Console, call string) (objects *json.Decoder, hangUp func()) {
	t.Helper()
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	ctx, hangUp := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(hangUp)
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+"/api/v1/"+call, nil)
	check(t, err)
	response, err := server.Client().Do(r) //nolint:bodyclose // ctx closes it
	check(t, err)
	equal(t, "type", response.Header.Get("Content-Type"), "application/x-ndjson")
	return json.NewDecoder(response.Body), hangUp
}

func next[T any](t *testing.T, objects *json.Decoder) (object T) {
	t.Helper()
	check(t, objects.Decode(&object))
	return object
}
