package filter

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ringtap/ringtap/internal/query/field"
)

// Completion is a word that can stand at some place in a filter.
type Completion struct {
	Word string `json:"word"`
	// Hint says in a few words what it is, or how it is used.
	Hint string `json:"hint"`
}

// commonWords come first, in this order.
var commonWords = []Completion{
	{"and", "both hold"}, {"or", "either holds"}, {"not", "the opposite"},
	{"host", "host 10.0.0.1"}, {"net", "net 10.1.0.0/16"}, {"port", "port 443"}, {"portrange", "portrange 8000-8999"},
	{"src", "src host 10.0.0.1"}, {"dst", "dst port 53"},
	{"tcp", "protocol"}, {"udp", "protocol"}, {"icmp", "protocol"}, {"icmp6", "protocol"}, {"sctp", "protocol"},
	{"ip", "IPv4"}, {"ip6", "IPv6"}, {"proto", "proto 47"}, {"vlan", "vlan 7"},
	{"inport", "the switch's port: inport 3"}, {"outport", "the switch's port: outport 12"},
	{"dropped", "by a switch: dropped queue_full"}, {"len", "len > 1400"}, {"less", "less 128"}, {"greater", "greater 1400"},
	{"vxlan", "vxlan 5001"}, {"geneve", "geneve 5001"}, {"tunnel", "tunnel net 192.0.2.0/24"},
}

// vocabulary is every word that is offered, each once.
var vocabulary = sync.OnceValue(func() []Completion {
	all := slices.Clone(commonWords)
	add := func(word, hint string) {
		isNew := !slices.ContainsFunc(all, func(c Completion) bool { return c.Word == word })
		if isNew && !startsWithDigit(word) {
			all = append(all, Completion{Word: word, Hint: hint})
		}
	}
	for _, flag := range slices.Sorted(maps.Keys(tcpFlags)) {
		add(flag, "TCP flag")
	}
	for _, word := range keywords {
		add(word, "")
	}
	for _, service := range slices.Sorted(maps.Keys(services)) {
		add(service, "service")
	}
	for _, f := range append(slices.Clone(field.Columns), field.IPVersion) {
		if f.Number != nil {
			add(f.Name, "column")
		}
		for _, name := range f.Names {
			add(name, f.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(namedNumbers)) {
		add(name, "number")
	}
	for _, flag := range slices.Sorted(maps.Keys(tcpFlags)) {
		add("tcp-"+flag, "TCP flag's bit")
	}
	return all
})

// Complete takes a filter's text up to the cursor. It returns the word that is being typed, which may be empty,
// and the longer words that begin with it and can stand there.
func Complete(text string) (typed string, completions []Completion) {
	typed = text[len(strings.TrimRightFunc(text, func(r rune) bool { return !endsWord(r) })):]
	before := strings.TrimSuffix(text, typed)
	prefix := strings.ToLower(typed)
	for _, c := range vocabulary() {
		fits := c.Word != prefix && strings.HasPrefix(c.Word, prefix)
		// A column is a mistake until a comparison follows it.
		if fits && (mayGoOn(before+c.Word) || mayGoOn(before+c.Word+" =")) {
			completions = append(completions, c)
		}
	}
	return typed, completions
}

func endsWord(r rune) bool { return isBlank(r) || strings.ContainsRune(punctuation, r) }

// mayGoOn reports whether a text is a filter, or the start of one.
func mayGoOn(text string) bool {
	_, err := Parse(text)
	mistake, isMistake := errors.AsType[*Error](err)
	return err == nil || isMistake && mistake.Start == len(text)
}
