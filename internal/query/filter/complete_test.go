package filter

import (
	"slices"
	"strings"
	"testing"
)

func wordsOf(completions []Completion) (words []string) {
	for _, c := range completions {
		words = append(words, c.Word)
	}
	return words
}

func TestOnlyWordsThatCanStandThereAreOffered(t *testing.T) {
	for text, want := range map[string]struct{ typed, offered, withheld string }{
		"":                {"", "not host tcp queue_depth", "and or"},
		"tcp ":            {"", "and or port", "udp not"},
		"tcp a":           {"a", "and", "arp"},
		"tcp and (HO":     {"HO", "host", "port"},
		"port":            {"port", "portrange", "port"},
		"src ":            {"", "host net port", "vlan"},
		"port ht":         {"ht", "http https", ""},
		"dropped q":       {"q", "queue_full", "queue_depth"},
		"drop_reason = q": {"q", "queue_full", "queue_depth"},
		"!que":            {"que", "queue_depth", ""},
		"tcp udp a":       {"a", "", "and"},
	} {
		typed, completions := Complete(text)
		words := wordsOf(completions)
		isOffered := func(word string) bool { return slices.Contains(words, word) }
		isWithheld := func(word string) bool { return !isOffered(word) }
		lacksOne := slices.ContainsFunc(strings.Fields(want.offered), isWithheld)
		if typed != want.typed || lacksOne || slices.ContainsFunc(strings.Fields(want.withheld), isOffered) {
			t.Errorf("%q has the word %q, and the completions %q", text, typed, words)
		}
	}
}

func TestEachWordOfAFilterIsOfferedAsItIsTyped(t *testing.T) {
	for _, text := range []string{
		"tcp and not src host 10.0.0.1 or udp dst port domain", "tunnel src net 192.0.2.0/24 and vxlan 5 and dropped queue_full",
		"ip6 and inport 3 and latency_ns > 5 and len < 100", "tcp[ tcpflags ] & tcp-syn != 0",
	} {
		mustParse(t, text)
		before := ""
		for word := range strings.FieldsSeq(text) {
			isWord := strings.Trim(word, "abcdefghijklmnopqrstuvwxyz6_-") == "" && len(word) > 1
			_, completions := Complete(before + word[:1])
			if isWord && !slices.Contains(wordsOf(completions), word) {
				t.Errorf("%q is not offered after %q", word, before)
			}
			before += word + " "
		}
	}
}

func FuzzComplete(f *testing.F) {
	for _, text := range []string{"", "tcp and (src h", "not\tPO", "tcp[13] & t", "é \xff", "host 2001:db8::", "port 80 or ht"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		typed, completions := Complete(text)
		before, isSuffix := strings.CutSuffix(text, typed)
		words := wordsOf(completions)
		if !isSuffix || len(slices.Compact(slices.Sorted(slices.Values(words)))) != len(words) {
			t.Fatalf("%q has the word %q, and the completions %q", text, typed, words)
		}
		for _, word := range words {
			if !strings.HasPrefix(word, strings.ToLower(typed)) {
				t.Fatalf("%q is completed with %q", text, word)
			}
		}
		if len(words) == 0 {
			return
		}
		again, _ := Complete(before + words[0])
		if again != words[0] {
			t.Fatalf("%q is completed with %q, which reads as %q there", text, words[0], again)
		}
	})
}
