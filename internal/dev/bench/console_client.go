package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/console"
)

// This file asks a console over HTTP, as its page does.

// These are the defaults of the collector's flags.
const (
	consoleMemory    = 1 << 30
	consoleQuestions = 32
	consoleCPU       = 0.5
)

// consoleClient asks the API at an address.
type consoleClient struct{ api string }

// startConsole serves a console on a free port of loopback, until stop is called.
func startConsole(config console.Config) (client consoleClient, stop func(), err error) {
	config.Access.Address = "127.0.0.1:0"
	config.Memory = consoleMemory
	page, stop, err := console.New(config).Start()
	return consoleClient{api: strings.TrimSuffix(page, "/") + "/api/v1/"}, stop, err
}

// response is the lines of JSON that a call gave. Those before the last tell its progress.
type response []byte

// get makes a call, such as "top?group=src", and reads its response to the end.
func (c consoleClient) get(ctx context.Context, call string) (response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.api+call, nil)
	if err != nil {
		return nil, err
	}
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close() //nolint:errcheck // only read
	body, err := io.ReadAll(answer.Body)
	last := response(body).lastLine()
	if answer.StatusCode != http.StatusOK || bytes.HasPrefix(last, []byte(`{"error"`)) {
		return nil, fmt.Errorf("the console refuses %s: %s", call, last)
	}
	return body, err
}

func (r response) lastLine() []byte {
	text := bytes.TrimSpace(r)
	return text[bytes.LastIndexByte(text, '\n')+1:]
}

func (r response) progressLines() int { return bytes.Count(r, []byte(`{"progress"`)) }

// decode reads the last line. It keeps numbers as they are written.
func (r response) decode(into any) error {
	decoder := json.NewDecoder(bytes.NewReader(r.lastLine()))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// timeRange is the times from one up to another.
type timeRange struct{ From, To time.Time }

// parameters returns those that each question of a page has. The zero range sets no bounds.
func (t timeRange) parameters() string {
	values := url.Values{"progress": {"true"}}
	if !t.To.IsZero() {
		values.Set("since", t.From.Format(time.RFC3339Nano))
		values.Set("until", t.To.Format(time.RFC3339Nano))
	}
	return values.Encode()
}

// wholeRange returns the span of all records. It is zero if there are none.
func (c consoleClient) wholeRange(ctx context.Context) (timeRange, error) {
	body, err := c.get(ctx, "range")
	if err != nil {
		return timeRange{}, err
	}
	var reply struct{ Range timeRange }
	err = body.decode(&reply)
	return reply.Range, err
}
