// Package wire holds what the collector and its clients must agree on beyond
// the protobuf: how its enums map to package roce, and what a name may be.
package wire

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ringtap/ringtap/roce"
	"github.com/ringtap/ringtap/store"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// FromForm returns the API's value for a form.
func FromForm(f roce.Form) api.Form {
	return map[roce.Form]api.Form{
		roce.V1: api.Form_FORM_V1, roce.V2IPv4: api.Form_FORM_V2_IPV4, roce.V2IPv6: api.Form_FORM_V2_IPV6,
	}[f]
}

// ToForm is the reverse of FromForm. It returns 0 for an unknown value.
func ToForm(f api.Form) roce.Form {
	for _, form := range []roce.Form{roce.V1, roce.V2IPv4, roce.V2IPv6} {
		if FromForm(form) == f {
			return form
		}
	}
	return 0
}

// FromTransport returns the API's value for UC or RC.
func FromTransport(t roce.Transport) api.Transport {
	if t == roce.RC {
		return api.Transport_TRANSPORT_RC
	}
	return api.Transport_TRANSPORT_UC
}

// ToTransport is the reverse of FromTransport.
func ToTransport(t api.Transport) (transport roce.Transport, known bool) {
	if t == api.Transport_TRANSPORT_RC {
		return roce.RC, true
	}
	return roce.UC, t == api.Transport_TRANSPORT_UC
}

// Epoch writes an epoch as logs, tables and file names show it.
func Epoch(epoch uint32) string { return fmt.Sprintf("%08x", epoch) }

// CheckName reports whether a switch or collector may be called name.
func CheckName(name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return errors.New("a name is needed")
	case len(name) > store.MaxSwitchName:
		return fmt.Errorf("a name of %d bytes is too long: the limit is %d", len(name), store.MaxSwitchName)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) && !unicode.Is(unicode.Join_Control, r) }):
		return fmt.Errorf("the name %q has a character that does not print: take it out", name)
	}
	return nil
}

// FileName returns a short form of name that is safe in a path. Two names may share one.
func FileName(name string) string {
	safe := strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			return r
		}
		return '_'
	}, name)
	return safe[:min(len(safe), 64)]
}
