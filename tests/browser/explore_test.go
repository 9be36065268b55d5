package browser

import (
	"encoding/binary"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// oddName would run or break something if a page or a shell took it for anything but text.
const oddName = `<img src=x onerror="alert('it')"> $(id)`

var (
	weekStart = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)
	// needle is the time of the first of two packets that lie 1 ns apart.
	needle = time.Date(2026, 3, 5, 14, 3, 7, 123456789, time.UTC)
)

const (
	hoursInWeek = 7 * 24
	vxlanPort   = 4789
)

func datagram(src byte, port uint16) []byte {
	return testkit.Ethernet(testkit.IPv4(src, 1, 17, 0, testkit.UDP(40000, port, 100)), 0x0800)
}

// importWeek returns a history of a week. Each hour, 203.0.113.1 sends to port 53 at "edge", and 203.0.113.2 to
// port 123 at oddName. At the needle, 203.0.113.9 sends two packets at "edge".
func importWeek(t *testing.T) string {
	edge := testkit.NewPcapng(binary.LittleEndian)
	odd := testkit.NewPcapng(binary.LittleEndian)
	for hour := range hoursInWeek {
		at := weekStart.Add(time.Duration(hour) * time.Hour)
		edge.Packet(0, at.UnixNano(), datagram(1, 53))
		odd.Packet(0, at.Add(time.Minute).UnixNano(), datagram(2, 123))
		if at.Equal(needle.Truncate(time.Hour)) {
			edge.Packet(0, needle.UnixNano(), datagram(9, vxlanPort))
			edge.Packet(0, needle.UnixNano()+1, datagram(9, vxlanPort))
		}
	}
	store := t.TempDir()
	run(t, collector("import", testkit.WriteFile(t, "edge.pcapng", edge.Bytes), "--store", store, "--switch", "edge"))
	run(t, collector("import", testkit.WriteFile(t, "odd.pcapng", odd.Bytes), "--store", store, "--switch", oddName))
	return store
}

func serveWeek(t *testing.T, flags ...string) string {
	_, address := start(t, append([]string{"web", "--listen", "127.0.0.1:0", "--store", importWeek(t)}, flags...)...)
	return address
}

func TestAStoreCanBeExplored(t *testing.T) {
	address := serveWeek(t)
	tab := newBrowser(t, address)
	for name, explore := range map[string]func(page){
		"zoom": zoomsFromDaysToMicroseconds, "values": filtersAndHidesByClicking, "text": keepsNamesAsText, "filter": completesAndPoints,
		"keyboard": worksByKeyboard, "download": downloadsWhatIsShown, "times": takesTypedTimes, "theme": hasTwoThemes,
		"nothing": vouchesForNothingUnknown,
	} {
		tab.step(name, func(p page) {
			p.open(address + "?view=traffic&group=src&tz=UTC")
			explore(p)
		})
	}
}

func (p page) timeRange() (from, to time.Time) {
	p.Helper()
	from, err := time.Parse(time.RFC3339Nano, p.settings().Get("since"))
	check(p.T, err)
	to, err = time.Parse(time.RFC3339Nano, p.settings().Get("until"))
	check(p.T, err)
	return from, to
}

func (p page) column(table, name string) string {
	p.Helper()
	var texts []string
	for _, r := range p.table(table) {
		texts = append(texts, r[name].Text)
	}
	return strings.Join(texts, " ")
}

func zoomsFromDaysToMicroseconds(p page) {
	from := weekStart
	to := weekStart.Add((hoursInWeek-1)*time.Hour + time.Minute)
	for drags := 0; to.Sub(from) > 20*time.Microsecond; drags++ {
		if drags == 20 {
			p.Fatalf("the range is still %v long", to.Sub(from))
		}
		place := float64(needle.Sub(from)) / float64(to.Sub(from))
		p.drag(max(place-0.02, 0), min(place+0.02, 1))
		from, to = p.timeRange()
		if needle.Before(from) || !needle.Before(to) {
			p.Fatalf("the drag missed: %v to %v", from, to)
		}
	}
	p.see("figcaption", "Steps of 1 µs")
	equal(p.T, "packets", p.sameAsCommand("Top groups", "top", "top")[0]["packets"].Text, "2")

	p.click("nav a", "Packets")
	equal(p.T, "times", p.column("Packets", "time"), "14:03:07.123456789 14:03:07.123456790")
	p.click(".lead", "123456790")
	p.do(chromedp.Reload())
	p.see(`[data-field="time"]`, "2026-03-05 14:03:07.123456790 UTC")
	p.see(`[data-field="src"]`, "203.0.113.9")

	p.click(`button[title="Zoom out"]`, "")
	widerFrom, widerTo := p.timeRange()
	equal(p.T, "zooming out widens the range", widerFrom.Before(from) && widerTo.After(to), true)
}

func filtersAndHidesByClicking(p page) {
	const all = "203.0.113.1 203.0.113.2 203.0.113.9"
	equal(p.T, "packets", p.column("Top groups", "packets"), fmt.Sprint(hoursInWeek, hoursInWeek, 2))
	p.click(`button[title="Hide 203.0.113.1"]`, "")
	equal(p.T, "after hiding", p.column("Top groups", "src"), "203.0.113.2 203.0.113.9")
	p.click("td a", "203.0.113.9")
	equal(p.T, "after filtering", p.column("Top groups", "src"), "203.0.113.9")
	equal(p.T, "the box", await[string](p, `() => document.getElementById("filter").value`), p.settings().Get("filter"))

	await[bool](p, "() => { history.go(-2); return true }")
	p.reach("filter", "")
	equal(p.T, "after Back", p.column("Top groups", "src"), all)

	p.click("th a", "Packets")
	p.click("th a", "Packets")
	p.do(chromedp.Reload())
	equal(p.T, "the fewest first", p.table("Top groups")[0]["src"].Text, "203.0.113.9")
}

func keepsNamesAsText(p page) {
	p.choose(`select[name="Stack by"]`, "sw")
	p.reach("group", "switch")
	p.see("figcaption", oddName)
	p.press(`button[title="Hide edge"]`, "")
	p.reach("switch", oddName)
	equal(p.T, "switch", p.sameAsCommand("Top groups", "top", "top")[0]["switch"].Text, oddName)

	p.press(`button[title="Switches"]`, "")
	p.see(".checks label", oddName)
	p.keys(kb.Escape)
	for view, table := range map[string]string{"Overview": "Switches", "Bursts": "Bursts", "Packets": "Packets"} {
		p.click("nav a", view)
		equal(p.T, view, p.table(table)[0]["switch"].Text, oddName)
		equal(p.T, "images in "+view, p.count("main img"), 0)
	}

	p.open(await[string](p, "() => location.origin") + "/?view=drops&filter=" + url.QueryEscape(oddName))
	p.see("#filter-mistake code", oddName)
	p.click(".state.failed a", "Clear the filter")
	p.see(".state.empty", "No drops")
}

func completesAndPoints(p page) {
	// KeyEvent would type the slash although the page has taken the key.
	_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	check(p.T, err)
	p.keys("udp and dst por")
	await[bool](p, `() => [...document.querySelectorAll("#completions code")].map((e) => e.textContent).join() === "port,portrange"`)
	p.see(`#completions[aria-busy="false"]`, "")
	p.keys(kb.Tab + "70000" + kb.Enter)
	equal(p.T, "the mistake", p.see("#filter-mistake mark", "70000"), "70000")
	equal(p.T, "a wrong filter is applied", p.settings().Has("filter"), false)

	p.keys(strings.Repeat(kb.Backspace, len("70000")) + "123" + kb.Enter)
	p.reach("filter", "udp and dst port 123")
	equal(p.T, "sources", p.column("Top groups", "src"), "203.0.113.2")

	p.keys("4" + kb.Enter)
	p.see(".state.empty", "Nothing matches the filter")
	p.click(".state a", "Clear the filter")
	equal(p.T, "rows", len(p.table("Top groups")), 3)
}

// tabTo presses Tab until an element has the focus.
func (p page) tabTo(selector string) {
	p.Helper()
	for range 60 {
		p.keys(kb.Tab)
		if p.count(selector+":focus") > 0 {
			return
		}
	}
	p.Fatalf("Tab does not reach %s", selector)
}

func worksByKeyboard(p page) {
	p.tabTo(".chart")
	p.keys(kb.ArrowRight)
	p.see(".tip", "2026-03-02 01:00:00 UTC")
	p.see(".tip", "203.0.113.1")
	p.keys(kb.ArrowRight+kb.ArrowRight, chromedp.KeyModifiers(chromedp.ModifierShift))
	p.keys(kb.Enter)
	p.reach("until", "2026-03-02T04:00:00Z")
	equal(p.T, "packets of three hours", p.column("Top groups", "packets"), "3 3")
	equal(p.T, "the chart keeps the focus", p.count(".chart:focus"), 1)

	p.tabTo("tbody a")
	p.keys(kb.ArrowDown + kb.Enter)
	p.reach("filter", "src host 203.0.113.2")
}

func downloadsWhatIsShown(p page) {
	testkit.Need(p.T, testkit.Program("tshark"))
	p.click("td a", "203.0.113.2")
	p.click("nav a", "Packets")
	shown := p.table("Packets")
	sources := func(file string) (times, distinct []string) {
		for _, packet := range testkit.Tshark(p.T, p.downloaded(file), "udp", "frame.time_epoch", "ip.src") {
			times = append(times, packet["frame.time_epoch"])
			distinct = append(distinct, packet["ip.src"])
		}
		return times, slices.Compact(distinct)
	}

	p.press("button", "Download 100 packets")
	times, plain := sources("ringtap.pcapng")
	equal(p.T, "sources", fmt.Sprint(plain), "[203.0.113.2]")
	equal(p.T, "packets", len(times), len(shown))
	for i, text := range times {
		at, err := time.Parse(time.RFC3339Nano, shown[i]["time"].Value)
		check(p.T, err)
		equal(p.T, "time", text, fmt.Sprintf("%d.%09d", at.Unix(), at.Nanosecond()))
	}

	p.click("tr:nth-child(80) .lead", "")
	p.see("aside", "203.0.113.2")
	equal(p.T, "the list stays where it was", await[float64](p, `() => document.querySelector(".scroller").scrollTop`) > 0, true)

	p.click("label", "Anonymise")
	p.see(".command code", "--anonymize")
	p.press("a", "Download all")
	times, hidden := sources("ringtap-anonymized.pcapng")
	equal(p.T, "all packets", len(times), hoursInWeek)
	equal(p.T, "one stand-in", len(hidden) == 1 && hidden[0] != plain[0], true)
	p.press("button", "Download 100 packets")
	_, again := sources("ringtap-anonymized.pcapng")
	equal(p.T, "the same stand-in", fmt.Sprint(again), fmt.Sprint(hidden))
}

func takesTypedTimes(p page) {
	retype := func(name, text string) {
		p.press(`input[name="`+name+`"]`, "")
		await[bool](p, "() => { document.activeElement.select(); return true }")
		p.keys(text)
	}
	p.choose("select.zone", "Asia/Tok")
	p.reach("tz", "Asia/Tokyo")
	p.press(`button[title="Time range"]`, "")
	retype("since", "2026-03-05 23:03:07.12345679")
	retype("until", "teatime"+kb.Enter)
	p.see(".sheet .bad", "teatime")
	retype("until", "23:04"+kb.Enter)
	p.reach("since", "2026-03-05T14:03:07.123456790Z")
	p.see(".shown-range", "2026-03-05 23:03:07.123456790 to 23:04:00.000000000 UTC+09:00")
	equal(p.T, "packets", p.column("Top groups", "packets"), "1")

	p.press(`button[title="Time range"]`, "")
	p.click(".presets button", "Last hour")
	p.see(".state.empty", "No records in this time range")
	p.click(".state a", "Show all stored time")
	equal(p.T, "rows", len(p.table("Top groups")), 3)
}

func vouchesForNothingUnknown(p page) {
	p.click("#filter", "")
	p.keys("vxlan" + kb.Enter)
	p.see(".state.empty", "The filter cannot tell")
	p.see(".trust", "Some records not used")

	origin := await[string](p, "() => location.origin")
	p.open(origin + "/?view=traffic&switch=nowhere&since=2020-01-01")
	p.see(".state.empty", "The chosen switches have no records")
	equal(p.T, "badges", p.count(".trust .badge"), 0)
	p.click("a", "Reset")
	equal(p.T, "switches", len(p.table("Top groups")), 2)
}

func hasTwoThemes(p page) {
	brightness := func() int {
		return await[int](p, `() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0])`)
	}
	equal(p.T, "it is light", brightness() > 200, true)
	p.click(`button[title*="light and dark"]`, "")
	p.do(chromedp.Reload())
	p.settle()
	equal(p.T, "it stays dark", brightness() < 50, true)
}
