package tests

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestConnectionsOfLinuxAreNamedRightly(t *testing.T) {
	p := newPath(t)
	transfer := sends(transferSize, 1, 0)
	exchanges := []exchange{
		{lossyUpload, serverIPv4, largeBuffer, transfer, reads(0), "closed", "network"},
		{lossyDownload, serverIPv6, largeBuffer, reads(0), transfer, "closed", "network"},
		{queuedUpload, serverIPv6, largeBuffer, transfer, reads(0), "closed", "network"},
		{queuedDownload, serverIPv4, largeBuffer, reads(0), transfer, "closed", "network"},
		{smallBufferUpload, serverIPv4, smallBuffer, transfer, reads(0), "closed", "receiver"},
		{smallBufferDownload, serverIPv4, smallBuffer, reads(0), transfer, "closed", "receiver"},
		{slowReader, serverIPv4, 8 * smallBuffer, transfer, reads(100 * time.Millisecond), "closed", "receiver"},
		{stallingServer, serverIPv4, largeBuffer, asks, stalls, "closed", "server"},
		{quietSender, serverIPv4, largeBuffer, sends(3000, 8, 150*time.Millisecond), reads(0), "closed", "sender"},
		{resetByServer, serverIPv4, largeBuffer, awaitsReset, resets, "reset", ""},
		{leftOpen, serverIPv4, largeBuffer, idles, idles, "open", ""},
	}
	failures := []exchange{
		{port: nobodyListens, address: serverIPv4, outcome: "refused"},
		{port: nobodyListens, address: serverIPv6, outcome: "refused"},
		{port: 80, address: nowhereIPv4, outcome: "unreachable"},
		{port: 80, address: nowhereIPv6, outcome: "unreachable"},
		{port: prohibited, address: serverIPv4, outcome: "unreachable"},
	}
	fail := func(e exchange, patience time.Duration) {
		_, err := p.dial(e.address, e.port, largeBuffer, patience)
		if err == nil {
			t.Errorf("%+v has connected", e)
		}
	}
	for _, e := range failures[:2] { // these also find the neighbours
		fail(e, time.Minute)
	}

	// This one waits while ICMP answers the other attempts of its client.
	unanswered := exchange{port: filtered, address: serverIPv4, outcome: "unanswered"}
	var playing sync.WaitGroup
	playing.Go(func() { fail(unanswered, 1200*time.Millisecond) })
	resent := make([]uint32, len(exchanges))
	for i, e := range exchanges {
		playing.Go(func() {
			var err error
			resent[i], err = p.play(e)
			if err != nil {
				t.Errorf("port %d: %v", e.port, err)
			}
		})
	}
	for _, e := range failures[2:] {
		fail(e, time.Minute)
	}
	playing.Wait()
	p.finish()

	h := p.middle
	t.Log("\n" + h.run("collector", "connections", "--store", p.history).stdout)
	all := map[string]connection{}
	for _, c := range h.connections(p.history) {
		all[fmt.Sprint(c.Server, " ", c.ServerPort)] = c
	}
	of := func(e exchange) connection { return all[fmt.Sprint(e.address, " ", e.port)] }
	for i, e := range slices.Concat(exchanges, failures, []exchange{unanswered}) {
		c := of(e)
		if c.Outcome != e.outcome || c.Limit != e.limit {
			t.Errorf("want %s and %q: %+v", e.outcome, e.limit, c)
		}
		if e.port <= slowReader && e.port >= lossyUpload && c.ClientData+c.ServerData != transferSize {
			t.Errorf("%d bytes were sent: %+v", transferSize, c)
		}
		if e.port == lossyUpload && (c.Retransmissions < uint64(resent[i]) || c.Retransmissions > uint64(resent[i])+1 || resent[i] < 20) {
			t.Errorf("the client's kernel sent %d segments again: %+v", resent[i], c)
		}
	}
	up, down := of(exchanges[2]), of(exchanges[3])
	stalled := of(exchanges[7])
	const queueTime = 8 * transferSize * time.Second / queueRate / 2 // slow start has half of it waiting
	if up.ServerRTT < queueTime/8 || down.ServerRTT < queueTime/8 || up.MinRTT > up.RTT/2 || down.MaxRTT < down.RTT {
		t.Errorf("a queue of up to %v beyond the switch is not in the round trips: %+v and %+v", queueTime, up, down)
	}
	if stalled.ServerWait < requests*stall/2 || stalled.RTT > stall/2 {
		t.Errorf("%d stalls of %v: %+v", requests, stall, stalled)
	}

	// Without its handshake a connection may have no limit, but not another.
	for _, c := range h.connections(p.history, "--since", up.Start.Add(100*time.Millisecond).Format(time.RFC3339Nano)) {
		port := min(c.ClientPort, c.ServerPort)
		if port <= quietSender && port >= lossyUpload && c.Duration > 100*time.Millisecond {
			want := exchanges[port-lossyUpload].limit
			if c.Limit != want && c.Limit != "" && c.ClientData+c.ServerData > transferSize/2 {
				t.Errorf("from its middle, want %q or none: %+v", want, c)
			}
		}
	}

	table := h.run("collector", "connections", "--store", p.history, "dst port", fmt.Sprint(queuedDownload)).stdout
	if !strings.Contains(table, "FROM-SERVER") || strings.Count(table, "network") < 5 {
		t.Errorf("one connection is not shown over time:\n%s", table)
	}
	exported := filepath.Join(t.TempDir(), "all.pcapng")
	h.run("collector", "export", "--store", p.history, "--out", exported)
	h.answersMatchTshark(p.history, exported, 500)
}
