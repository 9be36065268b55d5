package browser

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// slowProxy stands before a console. It holds each series by src, after a line of progress, until the test lets it go.
type slowProxy struct {
	console *httputil.ReverseProxy
	// held gets a channel for each held question. The question goes on when that is closed.
	held chan chan struct{}
	// left gets a value for each question that the page gave up while it was held.
	left chan bool
}

func (s *slowProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Get("group") == "src" && r.URL.Path == "/api/v1/series" {
		_, _ = fmt.Fprintln(w, `{"progress":{"waiting":false,"records":1234567,"reached":"2026-03-05T12:00:00.000000000Z"}}`)
		_ = http.NewResponseController(w).Flush()
		release := make(chan struct{})
		s.held <- release
		select {
		case <-release:
		case <-r.Context().Done():
			s.left <- true
			return
		}
	}
	s.console.ServeHTTP(w, r)
}

func receive[T any](p page, what string, from chan T) (value T) {
	p.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		p.Fatalf("waited in vain until %s", what)
	}
	return value
}

func TestASlowQuestionShowsProgressAndGivesWay(t *testing.T) {
	target, err := url.Parse(serveWeek(t))
	check(t, err)
	proxy := &slowProxy{console: httputil.NewSingleHostReverseProxy(target), held: make(chan chan struct{}, 9), left: make(chan bool, 9)}
	server := httptest.NewUnstartedServer(proxy)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // the console's own header comes after the progress
	proxy.console.ErrorLog = server.Config.ErrorLog
	server.Start()
	t.Cleanup(server.Close)
	p := newBrowser(t, server.URL)
	p.open(server.URL + "/?view=traffic&group=dport")

	p.choose(`select[name="Stack by"]`, "sr")
	receive(p, "it asks", proxy.held)
	p.see(".progress", "Read 1,234,567 records")
	equal(t, "the bar in tenths", await[int](p, `() => Math.round(10 * document.querySelector("progress").value)`), 5)
	p.click(".progress button", "Cancel")
	receive(p, "the cancelled question ends", proxy.left)
	equal(t, "tables beside the cancelled question", p.count("table"), 0)

	p.press(".state.cancelled button", "Ask again")
	close(receive(p, "it asks again", proxy.held))
	p.settle()
	equal(t, "sources", len(p.table("Top groups")), 3)

	p.press(".segments a", "Packets")
	receive(p, "it asks by packets", proxy.held)
	p.choose(`select[name="Stack by"]`, "pr")
	p.reach("group", "proto")
	receive(p, "the older question ends", proxy.left)
	equal(t, "the newer answer", p.column("Top groups", "proto"), "udp")
	equal(t, "traces of the older question", p.count(".state, progress"), 0)
}

func TestAnAnswerSaysWhatItLacks(t *testing.T) {
	mirror, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	check(t, mirror.Close())
	server, served := start(t, "serve", "--listen", "127.0.0.1:0", "--engine", "memory", "--web", "127.0.0.1:0", "--store", t.TempDir(),
		"--mirror", "vxlan="+mirror.LocalAddr().String(), "--mirror-from", "127.0.0.1")
	service, err := server.Await(`listen=(\S+)\s`, time.Minute)
	check(t, err)
	web, merged := start(t, "web", "--listen", "127.0.0.1:0", "--store", importWeek(t), "--collector", service[1])

	newBrowser(t, served).step("empty, and then unknown", func(p page) {
		p.open(served + "?view=traffic")
		p.see(".state.empty", "collector doctor")

		sender, err := net.Dial("udp", mirror.LocalAddr().String())
		check(t, err)
		for range 20 {
			_, err := sender.Write(testkit.InVXLAN(7, datagram(1, 53)))
			check(t, err)
		}
		check(t, sender.Close())
		p.see(`td[data-column="packets"]`, "20")
		p.see(".trust", "Telemetry loss unknown")
		p.see(".band.unknown", "")
		p.click("nav a", "Overview")
		p.see(".problems", "Its loss is unknown")
		equal(p.T, "missing", p.table("Switches")[0]["missing"].Text, "unknown")
		equal(p.T, "lost", p.table("Streams")[0]["lost"].Text, " unknown")
	})

	server.Stop()
	newBrowser(t, merged).step("partial, and then failed", func(p page) {
		p.open(merged + "?view=traffic&since=all")
		p.see(".trust", "Partial answer")
		p.see(".note.bad", "start collector serve")
		p.see(".band.unknown", "")
		equal(p.T, "the store's switches", len(p.table("Top groups")), 2)
		p.click("nav a", "Overview")
		p.see(".problems li:first-child", "Fault"+service[1])
		equal(p.T, "state", p.table("Collectors")[0]["state"].Text, "does not answer")

		web.Stop()
		p.click(".range button", "Live")
		p.see(`[aria-label="Switches"] .body`, "Unknown")
		p.see(`[aria-label="Streams"] .body`, "Unknown")
		p.click("nav a", "Bursts")
		p.see(".state.failed", "see that it still runs")
	})
}

func TestATokenLetsABrowserIn(t *testing.T) {
	const token = "0123456789abcdefghij"
	address := serveWeek(t, "--web-token-file", testkit.WriteFile(t, "token", token+"\n"))
	p := newBrowser(t, address)
	p.visit(address + "?view=traffic")
	p.press(`input[name="token"]`, "")
	p.keys(token + "x" + kb.Enter)
	p.see(".login .bad", "not the token")
	equal(t, "tables", p.count("table"), 0)
	p.keys(kb.Backspace + kb.Enter)
	equal(t, "switches", len(p.table("Top groups")), 2)
}
