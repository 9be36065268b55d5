package console

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

func TestABadParameterIsNamedWithItsRemedy(t *testing.T) {
	c := newConsole(t)
	for call, want := range map[string]struct{ parameter, says string }{
		"top?grup=src":                          {"grup", `"group"`},
		"top?group=src&group=dst":               {"group", "twice"},
		"top?group=nothing":                     {"group", "no column"},
		"top?top=0":                             {"top", "1"},
		"top?top=5001":                          {"top", "5000"},
		"top?by=colour":                         {"by", "no figure"},
		"top?peaks=perhaps":                     {"peaks", "true or false"},
		"top?filter=port+x+y":                   {"filter", "x"},
		"top?tz=Nowhere":                        {"tz", "Nowhere"},
		"top?since=whenever":                    {"since", "whenever"},
		"top?until=9999-01-01":                  {"until", "9999"},
		"top?switch=a%00b":                      {"switch", "does not print"},
		"top?progress=2":                        {"progress", "true or false"},
		"top?" + between(2, 1):                  {"until", "swap them"},
		"top?" + between(1, 1):                  {"until", "not after"},
		"top?filter=%zz":                        {"", "percent-encode"},
		"top?a;b":                               {"", "percent-encode"},
		"series?step=1ns":                       {"step", "1us"},
		"series?top=21":                         {"top", "20"},
		"bursts?interval=2d":                    {"interval", "24h"},
		"connections?outcome=happy":             {"outcome", "happy"},
		"drops?path=leaf":                       {"path", "two"},
		"records?limit=-1":                      {"limit", "5000"},
		"info?since=1h":                         {"since", "give none"},
		"status?x=1":                            {"x", "give none"},
		"range?filter=tcp":                      {"filter", "no such parameter"},
		"tail?since=1h":                         {"since", "no such parameter"},
		"tail?switch=%ff":                       {"switch", "does not print"},
		"export?anonymise=true":                 {"anonymise", `"anonymize"`},
		"export?anonymize=yes":                  {"anonymize", "true or false"},
		"export?anonymize=true&anonymize=false": {"anonymize", "twice"},
		"export?listing=A&filter=tcp":           {"filter", "no such parameter"},
	} {
		t.Run(call, func(t *testing.T) {
			got := wantRefusal(t, c.get(t, call), http.StatusBadRequest, want.says)
			equal(t, "parameter", got.Parameter, want.parameter)
		})
	}
	wantRefusal(t, c.get(t, "tops"), http.StatusNotFound, "no such call")
}

func TestAnEmptyParameterIsAnAbsentOne(t *testing.T) {
	c := newConsole(t)
	for call, empty := range map[string]string{"top": "?filter=&since=&until=&tz=&switch=&group=&top=&by=&peaks=", "drops": "?path="} {
		got := ask[reply](t, c, call+empty)
		want := ask[reply](t, c, call)
		equal(t, call, string(got.Answer), string(want.Answer))
		equal(t, "command", got.Commands[0], want.Commands[0])
	}
}

func FuzzParameters(f *testing.F) {
	fuzzed := append([]string{"info", "filter", "range", "export"}, questions...)
	for i := range fuzzed {
		for _, rawQuery := range []string{
			"", between(5, 300) + "&switch=leaf&filter=tcp+and+port+443", "since=1678-01-01&until=2261-01-01", "since=1h&tz=Asia/Tokyo",
			"group=src/24,dport&top=2&by=queue", "step=1us", "interval=24h&flows=1", "path=a&path=b&limit=3&filter=tcp",
			"text=src+h&after=+and+(", "listing=A&first=1&count=2&anonymize=1", "progress=true&until=1970-01-01",
		} {
			f.Add(uint8(i), rawQuery)
		}
	}
	c := newConsole(f)
	f.Fuzz(func(t *testing.T, call uint8, rawQuery string) {
		r := request(t.Context(), "/api/v1/"+fuzzed[int(call)%len(fuzzed)])
		r.URL.RawQuery = rawQuery
		w := c.record(r)
		if w.Code >= http.StatusInternalServerError {
			t.Fatalf("%v gives %d and %s", r.URL, w.Code, w.Body)
		}
		if w.Header().Get("Content-Type") == "application/x-pcapng" {
			return
		}
		for line := range bytes.Lines(w.Body.Bytes()) {
			if !json.Valid(line) || bytes.Contains(line, []byte(`"status":500`)) {
				t.Fatalf("%v gives %s", r.URL, line)
			}
		}
	})
}

func TestAShellTakesEachWordAsItIs(t *testing.T) {
	testkit.Need(t, testkit.Program("sh"))
	pieces := append(strings.Split("a 7-=,:/'\"\\$`!*?[]{}()<>|&;#~%^\n\té", ""), "$HOME", "$(echo x)", "\xff")
	random := rand.New(rand.NewPCG(1, 2))
	words := []string{""}
	for range 2000 {
		var word strings.Builder
		for range 1 + random.IntN(5) {
			word.WriteString(pieces[random.IntN(len(pieces))])
		}
		words = append(words, word.String())
	}

	script := `printf '%s\0'`
	for _, word := range words {
		script += " " + shellWord(word)
	}
	shell := exec.Command("sh", "-c", script)
	shell.Dir = t.TempDir()
	printed, err := shell.Output()
	check(t, err)
	got := strings.Split(strings.TrimSuffix(string(printed), "\x00"), "\x00")
	if !slices.Equal(got, words) {
		t.Errorf("the shell took %d words for %d, or changed some", len(got), len(words))
	}
	equal(t, "a plain word", shellWord("src/24,dport"), "src/24,dport")
}
