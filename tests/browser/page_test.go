package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

const (
	chromium = "chromium"
	patience = time.Minute
)

// page is a browser's tab of 1280 by 800 pixels.
type page struct {
	*testing.T
	ctx       context.Context
	downloads string
}

// newBrowser returns a tab for the console at a URL. The test fails if the page throws, breaks its content
// security policy, or asks another host for anything.
func newBrowser(t *testing.T, console string) page {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]), chromedp.ExecPath(chromium), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Env("TZ=Asia/Kolkata"),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.WSURLReadTimeout(patience))
	allocator, endAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(endAllocator)

	var mu sync.Mutex
	var faults []string
	ctx, endTab := chromedp.NewContext(allocator, chromedp.WithListener(func(event any) {
		mu.Lock()
		defer mu.Unlock()
		faults = append(faults, faultsOf(event, console)...)
	}))
	t.Cleanup(func() {
		endTab()
		mu.Lock()
		defer mu.Unlock()
		if len(faults) > 0 {
			t.Errorf("the page misbehaved:\n%s", strings.Join(faults, "\n"))
		}
	})

	p := page{T: t, ctx: ctx, downloads: t.TempDir()}
	check(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800)))
	saving := browser.SetDownloadBehaviorParams{Behavior: browser.SetDownloadBehaviorBehaviorAllow, DownloadPath: p.downloads}
	_, err := chromedp.CallBrowser(ctx, browser.SetDownloadBehavior, saving)
	check(t, err)
	return p
}

func faultsOf(event any, console string) []string {
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		details, _ := json.Marshal(e.ExceptionDetails)
		return []string{string(details)}
	case *log.EventEntryAdded:
		if e.Entry.Source == "security" {
			return []string{e.Entry.Text}
		}
	case *network.EventRequestWillBeSent:
		if !strings.HasPrefix(strings.TrimPrefix(e.Request.URL, "blob:"), console) {
			return []string{"it asked for " + e.Request.URL}
		}
	}
	return nil
}

// step runs a subtest in the same tab.
func (p page) step(name string, test func(page)) {
	p.Run(name, func(t *testing.T) { test(page{T: t, ctx: p.ctx, downloads: p.downloads}) })
}

func (p page) do(actions ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	check(p.T, chromedp.Do(ctx, actions...))
}

// call returns the script that calls a function with some arguments.
func call(function string, args ...any) string {
	list, _ := json.Marshal(append([]any{}, args...))
	return fmt.Sprintf("(%s)(...%s)", function, list)
}

// await calls a function in the page until it returns something other than null, undefined or false.
func await[T any](p page, function string, args ...any) T {
	p.Helper()
	script := "((value) => value === false || value == null ? [] : [value])(" + call(function, args...) + ")"
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	for ctx.Err() == nil {
		values, _ := chromedp.Run(ctx, chromedp.Evaluate[[]T](script)) // it fails while a page loads
		if len(values) > 0 {
			return values[0]
		}
		time.Sleep(20 * time.Millisecond)
	}
	shown, _ := chromedp.Run(p.ctx, chromedp.Evaluate[string](shownScript))
	p.Fatalf("waited in vain for %q in %.2000s", args, shown)
	panic("not reached")
}

func (p page) visit(address string) {
	p.Helper()
	p.do(chromedp.Navigate(address))
}

func (p page) open(address string) {
	p.Helper()
	p.visit(address)
	p.settle()
}

// settle waits until the view has its answers.
func (p page) settle() {
	p.Helper()
	p.see(`main[aria-busy="false"]`, "")
}

const shownScript = `[location.href, ...[...document.querySelectorAll(".below, .state, .body, .notes")].map((e) => e.innerText)].join("\n")`

const findScript = `(selector, text) =>
	[...document.querySelectorAll(selector)].find((e) => e.checkVisibility({ visibilityProperty: true }) && e.textContent.includes(text))`

// see waits for a visible element that holds some text, and returns all of its text.
func (p page) see(selector, text string) string {
	p.Helper()
	return await[string](p, "(...args) => ("+findScript+")(...args)?.textContent", selector, text)
}

func (p page) count(selector string) int {
	p.Helper()
	return await[int](p, "(selector) => document.querySelectorAll(selector).length", selector)
}

type box struct{ X, Y, Width, Height float64 }

// place scrolls to an element, and returns where it is.
func (p page) place(selector, text string) box {
	p.Helper()
	return await[box](p, `(...args) => {
		const element = (`+findScript+`)(...args);
		element?.scrollIntoView({ block: "center" });
		const r = element?.getBoundingClientRect();
		return r && { X: r.x, Y: r.y, Width: r.width, Height: r.height };
	}`, selector, text)
}

// press clicks, and does not wait for what comes of it.
func (p page) press(selector, text string) {
	p.Helper()
	b := p.place(selector, text)
	p.do(chromedp.MouseClickXY(b.X+b.Width/2, b.Y+b.Height/2))
}

func (p page) click(selector, text string) {
	p.Helper()
	p.press(selector, text)
	p.settle()
}

// drag selects a part of the chart, between two fractions of its time.
func (p page) drag(from, to float64) {
	p.Helper()
	b := p.place(".chart .grid", "")
	mouse := func(event input.DispatchMouseEventType, fraction float64) chromedp.Action[chromedp.Void] {
		return chromedp.MouseEvent(event, b.X+fraction*b.Width, b.Y-20, chromedp.ButtonLeft, chromedp.ClickCount(1))
	}
	p.do(mouse(input.DispatchMouseEventTypeMousePressed, from), mouse(input.DispatchMouseEventTypeMouseMoved, to))
	p.do(mouse(input.DispatchMouseEventTypeMouseReleased, to))
	p.settle()
}

func (p page) keys(keys string, options ...chromedp.KeyOption) {
	p.Helper()
	p.do(chromedp.KeyEvent(keys, options...))
}

// choose picks an option of a list by typing its name.
func (p page) choose(list, option string) {
	p.Helper()
	p.do(chromedp.Focus(chromedp.CSS(list)))
	p.keys(option)
}

func (p page) settings() url.Values {
	p.Helper()
	values, err := url.ParseQuery(await[string](p, "() => location.search.slice(1)"))
	check(p.T, err)
	return values
}

// reach waits until the URL has a setting, and the view shows it.
func (p page) reach(name, value string) {
	p.Helper()
	await[bool](p, `(name, value) => new URLSearchParams(location.search).getAll(name).join() === value`, name, value)
	p.settle()
}

// downloaded waits for a file, and moves it out of the way of the next.
func (p page) downloaded(name string) string {
	p.Helper()
	moved := filepath.Join(p.TempDir(), name)
	testkit.Eventually(p.T, func() error { return os.Rename(filepath.Join(p.downloads, name), moved) })
	return moved
}
