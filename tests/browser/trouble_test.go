package browser

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/ringtap/ringtap/internal/demo/fabric"
	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// demo is `collector demo --web` once each trouble has happened.
type demo struct {
	URL       string `json:"url"`
	Collector string `json:"collector"`
	// until is a time after the troubles, up to which the history no longer changes.
	until string
}

func startDemo(t *testing.T) (d demo) {
	process, _ := start(t, "demo", "--web", "127.0.0.1:0", "--json")
	line, err := process.Await(`(?s)\{.*\}`, time.Minute)
	check(t, err)
	check(t, json.Unmarshal([]byte(line[0]), &d))

	// Lost telemetry is the last trouble. The fabric's time stands still on a busy machine, so its records are the clock.
	const recordsInTwoSeconds = 4000
	ledger := func(field string) int64 {
		time.Sleep(100 * time.Millisecond)
		count, _ := d.stream(t)[field].(json.Number).Int64()
		return count
	}
	waitFor := func(field string, least int64) {
		deadline := time.Now().Add(5 * time.Minute)
		for ledger(field) < least {
			if time.Now().After(deadline) {
				t.Fatalf("%s does not reach %d", field, least)
			}
		}
	}
	waitFor("lost", 1)
	waitFor("collected", ledger("collected")+recordsInTwoSeconds)
	d.until = time.Now().UTC().Format(time.RFC3339Nano)
	waitFor("collected", ledger("collected")+recordsInTwoSeconds)
	return d
}

// stream returns the ledger of the switch that loses telemetry.
func (d demo) stream(t *testing.T) object {
	for _, stream := range rowsOf(t, "collector status --collector "+d.Collector, "streams") {
		if stream["switch"] == fabric.TelemetrySwitch {
			return stream
		}
	}
	t.Fatal("it has no stream")
	return nil
}

func TestTheDemoShowsEachTroubleToSomeoneWhoClicks(t *testing.T) {
	d := startDemo(t)
	tab := newBrowser(t, d.URL)
	for name, find := range map[string]func(page){
		"lost telemetry": findLostTelemetry, "microburst": findMicroburst, "lossy link": findLossyLink,
		"refusing server": findRefusingServer, "NAK storm": findNAKStorm, "slow connection": findRetransmissions,
		"every view fits": fitsAndNamesItsZone,
	} {
		tab.step(name, func(p page) {
			p.open(d.URL + "?until=" + d.until)
			find(p)
		})
	}
	tab.step("it goes on live", func(p page) {
		p.open(d.URL)
		followsUntilHeld(p)
		p.open(d.URL + "?view=traffic&group=src")
		waitsUnderThePointer(p)
		p.open(d.URL + "?view=packets&when=live")
		p.see(".trust", "A sample of the packets")
		p.open(d.URL + "?view=packets&when=live&filter=port+53")
		listsLivePackets(p)
	})
}

func findLostTelemetry(p page) {
	equal(p.T, "things that are wrong", p.count(".problems li"), 1)
	p.see(".problems .subject", fabric.TelemetrySwitch)
	p.see(".problems em", "max_rate")
	switches := p.table("Switches")
	missing := p.find(switches, "switch", fabric.TelemetrySwitch)["missing"]
	equal(p.T, "missing elsewhere", p.find(switches, "switch", fabric.LossyFrom)["missing"].Text, "0")
	for _, printed := range rowsOf(p.T, p.command("top"), "top") {
		shown := p.find(switches, "switch", fmt.Sprint(printed["switch"]))
		packets, _ := printed["packets"].(json.Number).Float64()
		dropped, _ := printed["dropped"].(json.Number).Float64()
		equal(p.T, "records", shown["records"].number(), packets+dropped)
	}
	var coverage struct{ Coverage struct{ Lost json.Number } }
	check(p.T, json.Unmarshal(runLine(p.T, p.command("top")), &coverage))
	equal(p.T, "missing", missing.Value, coverage.Coverage.Lost.String())
	ledger := p.find(p.table("Streams"), "switch", fabric.TelemetrySwitch)
	equal(p.T, "the stream's ledger has them", ledger["lost"].number() >= missing.number(), true)
	p.see(".band.missing", "")

	p.click(".problems a", "Show the latest gap")
	p.see(".trust", "Telemetry missing")
	p.see(".band.missing", "")
	equal(p.T, "plots that are shaded", p.count("[data-plot]:has(.band.missing)"), p.count("[data-plot]"))
	p.sameAsCommand("Top groups", "top", "top")
}

func findMicroburst(p page) {
	p.click("nav a", "Bursts")
	largest := p.sameAsCommand("Bursts", "bursts", "bursts")[0]
	equal(p.T, "port", largest["switch"].Text+" "+largest["out_port"].Text, fmt.Sprint(fabric.BurstSwitch, " out ", fabric.BurstPort))
	equal(p.T, "sender", strings.Fields(largest["senders"].Text)[0], fabric.BurstHost.String())

	p.click(`td[data-column="packets"]`, "")
	top := p.sameAsCommand("Top groups", "top", "top")[0]
	equal(p.T, "top source", top["src"].Text, fabric.BurstHost.String())
	equal(p.T, "its packets were dropped", top["dropped"].number() > 0, true)
	p.see(`[data-plot^="Deepest queue"] .bars[d^="M"]`, "")
	p.see(`[data-plot^="Longest latency"] .bars[d^="M"]`, "")
}

func findLossyLink(p page) {
	p.click("nav a", "Drops")
	link := fabric.LossyFrom + " → " + fabric.LossyTo
	equal(p.T, "drops are proved", p.find(p.sameAsCommand("Drops", "drops", "drops"), "place", link)["packets"].number() > 0, true)

	p.click(".lead", link)
	equal(p.T, "before the place", p.see(".path .stop:has(+ .link.died) b", ""), fabric.LossyFrom)
	equal(p.T, "after the place", p.see(".path .link.died + .stop b", ""), fabric.LossyTo)

	for _, place := range p.table("Drops") {
		p.click(".lead", place["place"].Text)
		p.see(".path .badge", "")
	}

	p.click(".lead", "Inside "+fabric.BurstSwitch)
	p.see(".path .stop.died", "queue_full")
	p.see(".path .stop.host", fabric.BurstHost.String())
}

func findRefusingServer(p page) {
	p.click("nav a", "Connections")
	p.sameAsCommand("Connections", "connections", "connections")
	choice := p.see(".segments a:has(.bad)", "")
	p.click(".segments a:has(.bad)", "")
	refused := p.sameAsCommand("Connections", "connections", "connections")
	equal(p.T, "the choice", choice, fmt.Sprint("refused ", len(refused)))
	for _, connection := range refused {
		equal(p.T, "server", connection["server"].Text, fmt.Sprint(fabric.RefusingServer, ":", fabric.RefusedPort))
	}

	p.click(".lead", "")
	p.see(`[data-tile="Outcome"]`, "refused")
	p.click("a", "Its packets")
	packets := p.sameAsCommand("Packets", "query", "records")
	equal(p.T, "packets", len(packets), 2)
	equal(p.T, "flags", packets[0]["flags"].Text+packets[len(packets)-1]["flags"].Text, "[S][R.]")
}

func findRetransmissions(p page) {
	p.click("nav a", "Connections")
	p.click("th a", "Retrans.")
	worst := p.sameAsCommand("Connections", "connections", "connections")[0]
	p.see(".command code", "--by retransmissions")
	p.click(".lead", "")
	p.see("h2", worst["client"].Text)
	equal(p.T, "retransmissions", p.see(`[data-tile="Retransmissions"] data`, ""), worst["retransmissions"].Text)
	dots := await[float64](p, `() =>
		[...document.querySelectorAll(".dots.trouble")].map((e) => e.getAttribute("d")).join("").split("M").length - 1`)
	equal(p.T, "retransmissions in the plots", dots, worst["retransmissions"].number())
	equal(p.T, "there are some", dots > 0, true)
	p.see(`[data-plot="Round-trip time"] .dots[d^="M"]`, "")
}

func findNAKStorm(p page) {
	p.click("nav a", "RDMA")
	pairs := p.sameAsCommand("Queue pairs", "rdma", "queue_pairs")
	equal(p.T, "the NAKs come from", pairs[0]["src"].Text, fmt.Sprintf("%v QP 0x%06x", fabric.StormReceiver, fabric.StormReceiverQP))
	equal(p.T, "only that pair has NAKs", pairs[0]["naks"].number() > 0 && pairs[1]["naks"].number() == 0, true)
	p.click("th a", "Repeated")
	equal(p.T, "the repeats go to", p.table("Queue pairs")[0]["dst"].Text, pairs[0]["src"].Text)
	p.click(".lead", "")
	equal(p.T, "its top source", p.sameAsCommand("Top groups", "top", "top")[0]["src"].Text, fabric.StormSender.String())
	p.click("td a", "17 ACK or NAK")
	p.click("nav a", "Packets")
	p.choose(`select[name="Rows"]`, "5")
	p.reach("rows", "5000")
	equal(p.T, "NAKs among its packets", float64(strings.Count(p.column("Packets", "flags"), "NAK")), pairs[0]["naks"].number())
}

func fitsAndNamesItsZone(p page) {
	for _, view := range []string{"Traffic", "Bursts", "Connections", "Drops", "RDMA", "Packets", "Overview"} {
		p.click("nav a", view)
		p.see(".shown-range", "UTC+05:30")
		p.see(".command code", "collector ")
		overflow := await[int](p, `() =>
			Math.max(...[...document.querySelectorAll("html, .scroller")].map((e) => e.scrollWidth - e.clientWidth))`)
		equal(p.T, view+": pixels that are out of sight", overflow, 0)
	}
}

func followsUntilHeld(p page) {
	first := p.see(".shown-range", " to ")
	await[bool](p, `(first) => ![...document.querySelectorAll(".shown-range")].some((e) => e.textContent === first)`, first)
	p.click("button.live", "")
	p.see(".range button", "Refresh")
	equal(p.T, "the range has an end", p.settings().Has("until"), true)
}

func waitsUnderThePointer(p page) {
	const twoRests = 4500 * time.Millisecond
	b := p.place("tbody tr", "")
	p.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, b.X+b.Width/2, b.Y+b.Height/2))
	first := p.see(".shown-range", " to ")
	time.Sleep(twoRests)
	equal(p.T, "the range under the pointer", p.see(".shown-range", " to "), first)
	p.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, 1, 1))
	await[bool](p, `(first) => document.querySelector(".shown-range").textContent !== first`, first)
}

func listsLivePackets(p page) {
	first := p.see("tbody time", "")
	await[bool](p, `(first) => document.querySelector("tbody time").textContent !== first`, first)
	p.press("button", "Pause")
	p.reach("paused", "true")
	shown := p.table("Packets")
	for _, packet := range shown {
		equal(p.T, "it passes the filter", strings.Contains(packet["source"].Text+" "+packet["destination"].Text+" ", ":53 "), true)
	}
	testkit.Need(p.T, testkit.Program("tshark"))
	p.press("button", "as pcapng")
	captured := testkit.Tshark(p.T, p.downloaded("ringtap.pcapng"), "udp.port == 53", "frame.number")
	equal(p.T, "packets in the capture", len(captured), len(shown))
}
