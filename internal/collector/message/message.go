// Package message converts between plain Go types and the messages of the gRPC API.
// The collector and its clients share it.
package message

import (
	"github.com/ringtap/ringtap/roce"

	api "github.com/ringtap/ringtap/api/ringtap/v1"
)

// FromForm returns the API's value for a form.
func FromForm(f roce.Form) api.Form {
	switch f {
	case roce.V1:
		return api.Form_FORM_V1
	case roce.V2IPv4:
		return api.Form_FORM_V2_IPV4
	case roce.V2IPv6:
		return api.Form_FORM_V2_IPV6
	}
	return api.Form_FORM_UNSPECIFIED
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
