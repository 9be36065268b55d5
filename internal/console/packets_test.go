package console

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"testing"

	"github.com/ringtap/ringtap/internal/source/capture"
)

// captured is a packet of a capture, or a record of a listing.
type captured struct {
	Src    netip.Addr
	Number int `json:"tcp_seq"`
}

// listedRecords is what the tests read of the reply to records, and of a line of a tail.
type listedRecords struct {
	Answer struct {
		Records  []captured
		Coverage tailCoverage
	}
	Extra struct {
		Listing   string
		First     int
		Summaries []any
	}
	Trust           string
	Notes, Commands []string
}

// sent returns the packets that segments makes, from one number up to another.
func sent(first, end, step int) (packets []captured) {
	for number := first; number < end; number += step {
		packets = append(packets, captured{netip.AddrFrom4([4]byte{203, 0, 113, byte(number % 4)}), number})
	}
	return packets
}

func download(t *testing.T, c *Console, parameters string) (packets []captured) {
	t.Helper()
	w := c.get(t, "export?"+parameters)
	if w.Code != http.StatusOK || w.Header().Get("Content-Type") != "application/x-pcapng" {
		t.Fatalf("%s gives %d and %.200s", parameters, w.Code, w.Body)
	}
	r, err := capture.NewReader(bytes.NewReader(w.Body.Bytes()), "the download")
	check(t, err)
	for {
		const srcAt, seqAt = 14 + 12, 14 + 20 + 4
		var p capture.Packet
		err := r.Next(&p)
		if errors.Is(err, io.EOF) {
			return packets
		}
		check(t, err)
		packets = append(packets, captured{netip.AddrFrom4([4]byte(p.Data[srcAt:])), int(binary.BigEndian.Uint32(p.Data[seqAt:]))})
	}
}

func wantPackets(t *testing.T, what string, got, want []captured) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %d packets, want %d:\n%.300s\n%.300s", what, len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
	}
}

func TestADownloadHasJustTheListedPackets(t *testing.T) {
	c := newConsole(t)
	scope := "filter=src+203.0.113.2&" + between(50, 900)
	list := ask[listedRecords](t, c, "records?limit=60&"+scope)
	want := sent(50, 900, 4)
	wantPackets(t, "listed", list.Answer.Records, want[:60])
	equal(t, "summaries", len(list.Extra.Summaries), 60)

	listing := "listing=" + list.Extra.Listing
	wantPackets(t, "the listing", download(t, c, listing+"&first=0&count=60"), want[:60])
	wantPackets(t, "a part", download(t, c, listing+"&first=10&count=5"), want[10:15])
	wantPackets(t, "without a count", download(t, c, listing), want[:60])
	wantPackets(t, "the rest", download(t, c, listing+"&first=58"), want[58:60])
	wantPackets(t, "the scope", download(t, c, scope), want)
	for _, beyond := range []string{"&count=61", "&first=60&count=1", "&first=61", "&first=2147483647&count=5000"} {
		wantRefusal(t, c.get(t, "export?"+listing+beyond), http.StatusGone, "refresh the list")
	}
}

func TestAnAnonymizedDownloadHasOtherAddressesAndChangesNoListing(t *testing.T) {
	c := newConsole(t)
	want := sent(0, 20, 1)
	listing := "count=20&listing=" + ask[listedRecords](t, c, "records?limit=20").Extra.Listing
	hidden := download(t, c, listing+"&anonymize=true")
	equal(t, "packets", len(hidden), len(want))
	for i, p := range hidden {
		if p.Number != i || p.Src == want[i].Src || p.Src != hidden[i%4].Src {
			t.Errorf("packet %d is %v", i, p)
		}
	}
	wantPackets(t, "of the scope", download(t, c, between(0, 20)+"&anonymize=true"), hidden)
	wantPackets(t, "plain again", download(t, c, listing), want)
	header := c.get(t, "export?anonymize=true").Header()
	equal(t, "name", header.Get("Content-Disposition"), `attachment; filename="ringtap-anonymized.pcapng"`)
	equal(t, "another console's key is the same", slices.Equal(download(t, newConsole(t), between(0, 20)+"&anonymize=true"), hidden), false)
}

func TestOnlyTheLatestListingsAreKept(t *testing.T) {
	c := newConsole(t)
	var ids []string
	for range maxListings + 1 {
		ids = append(ids, ask[listedRecords](t, c, "records?limit=1").Extra.Listing)
	}
	wantRefusal(t, c.get(t, "export?count=1&listing="+ids[0]), http.StatusGone, "no longer holds")
	wantPackets(t, "the oldest that is kept", download(t, c, "count=1&listing="+ids[1]), sent(0, 1, 1))
}

func TestALongListingForgetsItsStartAndKeepsItsNumbers(t *testing.T) {
	c := newConsole(t)
	l := newListing()
	for first := 0; first < 2*maxRows; first += 1000 {
		b := segments(first, 1000)
		equal(t, "first", c.list(l, singles(&b, b.Len())).First, first)
		clear(b.Records) // its owner uses it again
	}
	wantPackets(t, "the oldest", download(t, c, fmt.Sprint("count=3&listing=", l.id, "&first=", maxRows)), sent(maxRows, maxRows+3, 1))
	wantRefusal(t, c.get(t, fmt.Sprint("export?count=3&listing=", l.id, "&first=", maxRows-1)), http.StatusGone, "no longer holds")
}

func TestADownloadThatFailsOnTheWayIsBrokenOff(t *testing.T) {
	c := newConsole(t)
	c.route("failing", func(_ context.Context, _ *params, out *response) error {
		_, err := out.Write(make([]byte, 1<<20))
		return errors.Join(err, errors.New("the disk has gone"))
	})
	server := httptest.NewServer(c)
	defer server.Close()
	response, err := server.Client().Get(server.URL + "/api/v1/failing")
	check(t, err)
	defer func() { check(t, response.Body.Close()) }()
	_, err = io.ReadAll(response.Body)
	equal(t, "error", err, io.ErrUnexpectedEOF)
}
