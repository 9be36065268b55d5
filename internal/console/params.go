package console

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ringtap/ringtap/internal/platform/conf"
	"github.com/ringtap/ringtap/internal/platform/names"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/internal/query/filter"
	"github.com/ringtap/ringtap/internal/query/scan"
)

// params reads a request's parameters, and keeps the first mistake in them.
type params struct {
	values url.Values
	known  []string // the names that have been asked for
	err    error
}

func newParams(rawQuery string) *params {
	values, err := url.ParseQuery(rawQuery)
	p := &params{values: values}
	if err != nil {
		p.err = refuse(http.StatusBadRequest, "the URL's query cannot be read (%v): percent-encode each value", err)
	}
	return p
}

func (p *params) fail(name string, err error) {
	if p.err == nil {
		p.err = &refusal{Status: http.StatusBadRequest, Message: fmt.Sprintf("%s: %v", name, err), Parameter: name}
	}
}

// list returns the values of a parameter that can be repeated.
func (p *params) list(name string) []string {
	p.known = append(p.known, name)
	return p.values[name]
}

// switches returns the names of switches in a parameter that can be repeated. An empty one is absent.
func (p *params) switches(name string) (switches []string) {
	for _, switchName := range p.list(name) {
		if switchName == "" {
			continue
		}
		if err := names.Check(switchName); err != nil {
			p.fail(name, err)
		}
		switches = append(switches, switchName)
	}
	return switches
}

// text returns a parameter's value, or "" if there is none.
func (p *params) text(name string) string {
	if len(p.list(name)) > 1 {
		p.fail(name, errors.New("it is there twice: give it once"))
	}
	return p.values.Get(name)
}

// read parses a parameter, or initial if it is absent. If that is empty too, the result is the zero value.
func read[T any](p *params, name, initial string, parse func(string) (T, error)) (value T) {
	text := strings.TrimSpace(p.text(name))
	if text == "" {
		text = initial
	}
	if text == "" {
		return value
	}
	value, err := parse(text)
	if err != nil {
		p.fail(name, err)
	}
	return value
}

func (p *params) truth(name string) bool {
	return read(p, name, "", func(text string) (bool, error) {
		value, err := strconv.ParseBool(text)
		if err != nil {
			return false, fmt.Errorf("%q is not a choice: use true or false", text)
		}
		return value, nil
	})
}

// finish returns the first mistake. A parameter that nobody has asked for is one.
func (p *params) finish() error {
	for _, name := range slices.Sorted(maps.Keys(p.values)) {
		if !slices.Contains(p.known, name) {
			p.fail(name, fmt.Errorf("this call has no such parameter: %s", p.suggest(name)))
		}
	}
	return p.err
}

func (p *params) suggest(name string) string {
	if len(p.known) == 0 {
		return "give none"
	}
	return conf.Suggest(name, slices.Compact(slices.Sorted(slices.Values(p.known))))
}

func (p *params) filter() filter.Filter {
	return read(p, "filter", "", func(text string) (filter.Filter, error) {
		parsed, err := filter.Parse(text)
		mistake, isMistake := errors.AsType[*filter.Error](err)
		if isMistake {
			return parsed, errors.New(mistake.Message)
		}
		return parsed, err
	})
}

// times reads since and until, in the zone tz. An absent one gives the zero time.
func (p *params) times() (from, to time.Time) {
	zone := read(p, "tz", "UTC", units.ParseZone)
	if zone == nil {
		return from, to
	}
	now := time.Now().In(zone)
	checked := func(text string) (string, error) {
		t, err := units.ParseTime(text, now)
		if err == nil && !time.Unix(0, t.UnixNano()).Equal(t) {
			return text, fmt.Errorf("%q is out of range: use a time from 1678 to 2261", text)
		}
		return text, err
	}
	from, to, _ = units.ParseRange(read(p, "since", "", checked), read(p, "until", "", checked), now)
	if !to.IsZero() && !from.Before(to) {
		p.fail("until", fmt.Errorf("%s is not after the start, %s: swap them", to.Format(time.RFC3339Nano), from.Format(time.RFC3339Nano)))
	}
	return from, to
}

// scope reads the parameters that every question has.
func (p *params) scope() scan.Scope {
	scope := scan.Scope{Filter: p.filter(), Switches: p.switches("switch")}
	scope.From, scope.To = p.times()
	return scope
}
