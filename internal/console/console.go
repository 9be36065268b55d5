// Package console serves the web console: its page, and the JSON API that the page asks. docs/console-api.md describes that API.
//
// It has no logic of its own about packets. Each answer is that of a question of package query, as package output prints it.
package console

import (
	"context"
	"embed"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/ringtap/ringtap/internal/output/anonymize"
	"github.com/ringtap/ringtap/internal/query/scan"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

//go:generate go run ./bundle/generate

//go:embed static
var static embed.FS

// Config says what a console shows, and to whom.
type Config struct {
	// Open returns the stored records, anew for each question. It is nil if none are stored.
	Open func() (scan.Source, error)
	// Collectors give the status, and the live packets.
	Collectors []Collector

	// Program is the collector's name, for the commands that give the same answers. SourceFlags are the flags
	// with which those find the stored records, and CollectorFlags the collectors.
	Program                     string
	SourceFlags, CollectorFlags []string
	Version                     string

	Access Access
	Limits Limits
	// Memory is the bytes that the tables of all questions together may take.
	Memory int64
	// Key replaces the addresses of a capture on request. If it is zero, a random one does.
	Key anonymize.Key
}

// Collector is a running collector.
type Collector struct {
	Address string
	Client  api.CollectorServiceClient
	// Explain words the error of a call.
	Explain func(error) error
}

// Console is an http.Handler.
type Console struct {
	config   Config
	guard    *guard
	routes   *http.ServeMux
	places   places
	listings listings
	statuses statusMemory
}

// New returns a console, and opens nothing.
func New(config Config) *Console {
	if config.Key == (anonymize.Key{}) {
		config.Key = anonymize.RandomKey()
	}
	c := &Console{config: config, guard: newGuard(config.Access), routes: http.NewServeMux(), places: newPlaces()}
	files, _ := fs.Sub(static, "static") // the name is valid
	c.routes.Handle("GET /", http.FileServerFS(files))
	c.routes.HandleFunc("POST /api/v1/login", c.guard.logIn)

	c.route("info", c.info)
	c.route("filter", c.checkFilter)
	c.route("status", c.status)
	c.route("tail", c.tail)
	c.route("range", c.timeRange)
	c.route("export", c.export)
	c.route("losses", c.asking(newLosses))
	c.route("series", c.asking(newSeries))
	c.route("top", c.asking(newTop))
	c.route("bursts", c.asking(newBursts))
	c.route("connections", c.asking(newConnections))
	c.route("connection", c.asking(newConnection))
	c.route("drops", c.asking(newDrops))
	c.route("rdma", c.asking(newRDMA))
	c.route("records", c.asking(c.newRecords))
	c.route("", noSuchCall)
	return c
}

// call answers one request of the API. Its error goes to the client.
type call func(ctx context.Context, p *params, out *response) error

func (c *Console) route(name string, answer call) {
	c.routes.HandleFunc("GET /api/v1/"+name, func(w http.ResponseWriter, r *http.Request) {
		out := &response{w: w}
		err := c.guard.admit(r)
		if err == nil {
			err = answer(r.Context(), newParams(r.URL.RawQuery), out)
		}
		if err != nil {
			out.fail(err)
		}
	})
}

func noSuchCall(context.Context, *params, *response) error {
	return refuse(http.StatusNotFound, "the API has no such call: docs/console-api.md lists them")
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSecurityHeaders(w.Header())
	if err := c.guard.checkHost(r.Host); err != nil {
		http.Error(w, err.Error(), http.StatusMisdirectedRequest)
		return
	}
	c.routes.ServeHTTP(w, r)
}

// Start serves the console at its Access's address, until stop is called. It returns the page's URL.
func (c *Console) Start() (url string, stop func(), err error) {
	listener, url, err := c.config.Access.listen()
	if err != nil {
		return "", nil, err
	}
	const longestRequest = 128 << 10 // holds the longest filter, with every byte escaped
	serving, cancel := context.WithCancel(context.Background())
	server := &http.Server{
		Handler:           c,
		BaseContext:       func(net.Listener) context.Context { return serving },
		MaxHeaderBytes:    longestRequest,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       5 * time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	go func() { _ = server.Serve(listener) }() // ends with Close
	return url, func() {
		cancel()
		_ = server.Close() // it can only fail to close the listener
	}, nil
}
