package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/platform/host"
	"github.com/ringtap/ringtap/internal/platform/metrics"
	"github.com/ringtap/ringtap/internal/platform/rpc"
	"github.com/ringtap/ringtap/internal/platform/units"
	"github.com/ringtap/ringtap/store"
)

type value[T any] struct {
	to    *T
	text  string
	parse func(string) (T, error)
}

func (v *value[T]) String() string { return v.text }
func (*value[T]) Type() string     { return "value" }

func (v *value[T]) Set(text string) error {
	parsed, err := v.parse(text)
	if err == nil {
		*v.to = parsed
		v.text = text
	}
	return err
}

// Flag adds a flag that parse reads. Unless initial is empty, it is parsed as the default.
func Flag[T any](flags *pflag.FlagSet, to *T, name, initial, usage string, parse func(string) (T, error)) {
	v := &value[T]{to: to, parse: parse}
	if initial != "" {
		if err := v.Set(initial); err != nil {
			panic(err)
		}
	}
	flags.Var(v, name, usage)
}

// repeated is the values of a flag, each once.
type repeated struct {
	to        *[]string
	isDefault bool
}

func (r *repeated) String() string { return strings.Join(*r.to, ",") }
func (*repeated) Type() string     { return "value" }

func (r *repeated) Set(text string) error {
	if text == "" {
		return errors.New("the name is empty: use one that is not")
	}
	if r.isDefault {
		*r.to = nil
		r.isDefault = false
	}
	if !slices.Contains(*r.to, text) {
		*r.to = append(*r.to, text)
	}
	return nil
}

// RepeatedFlag adds a flag that can be given more than once. Unless initial is empty, it stands until the flag is given.
func RepeatedFlag(flags *pflag.FlagSet, to *[]string, name, initial, usage string) {
	if initial != "" {
		*to = []string{initial}
	}
	flags.Var(&repeated{to: to, isDefault: true}, name, usage)
}

// JSONFlag adds --json.
func JSONFlag(flags *pflag.FlagSet, to *bool) {
	flags.BoolVar(to, "json", false, "print one JSON object")
}

// MetricsFlag adds --metrics-listen.
func MetricsFlag(flags *pflag.FlagSet, s *metrics.Server) {
	s.Version = Version()
	flags.StringVar(&s.Address, "metrics-listen", "", "serve /metrics, /healthz and /readyz at this `HOST:PORT`")
}

// OneOf parses one of some words, in any case.
func OneOf(words ...string) func(string) (string, error) {
	return func(s string) (string, error) {
		word := strings.ToLower(strings.TrimSpace(s))
		if slices.Contains(words, word) {
			return word, nil
		}
		return "", fmt.Errorf("%q is not a choice: use %s or %s", s, strings.Join(words[:len(words)-1], ", "), words[len(words)-1])
	}
}

// Among is OneOf for words that have a type of their own.
func Among[T ~string](choices ...T) func(string) (T, error) {
	var words []string
	for _, choice := range choices {
		words = append(words, string(choice))
	}
	return func(s string) (T, error) {
		word, err := OneOf(words...)(s)
		return T(word), err
	}
}

// List parses values with commas between them, each once.
func List[T comparable](parse func(string) (T, error)) func(string) ([]T, error) {
	return func(s string) (list []T, err error) {
		for item := range strings.SplitSeq(strings.TrimSuffix(s, ","), ",") {
			v, err := parse(strings.TrimSpace(item))
			if err != nil {
				return nil, err
			}
			if !slices.Contains(list, v) {
				list = append(list, v)
			}
		}
		return list, nil
	}
}

// RingSize parses the size of a ring, and rounds it down to a power of two.
func RingSize(s string) (int64, error) {
	size, err := units.ParseSize(s)
	if err != nil {
		return 0, err
	}
	return store.RingSize(size)
}

// CheckOutputDir reports whether a directory could be made, or written to.
func CheckOutputDir(dir, flag string) error {
	if err := host.CheckWritable(host.Existing(dir)); err != nil {
		return fmt.Errorf("cannot write to %w: name another %s", err, flag)
	}
	return nil
}

// Path parses the name of a file. An empty one, as an unset shell variable leaves, is refused.
func Path(s string) (string, error) {
	if s == "" {
		return "", errors.New("the name is empty: use a path")
	}
	return s, nil
}

// ServerSecurity adds the flags that protect a gRPC server.
func ServerSecurity(flags *pflag.FlagSet, s *rpc.Security) {
	flags.StringVar(&s.Cert, "tls-cert", "", "serve TLS with the certificate in this PEM `file`")
	flags.StringVar(&s.Key, "tls-key", "", "the certificate's key, as a PEM `file`")
	flags.StringVar(&s.CA, "tls-ca", "", "take only clients with a certificate from the CA in this PEM `file`")
	flags.BoolVar(&s.Insecure, "insecure", false, "allow listening off loopback without TLS")
}

// ClientSecurity adds the flags that protect a gRPC client.
func ClientSecurity(flags *pflag.FlagSet, s *rpc.Security) {
	flags.StringVar(&s.CA, "tls-ca", "", "use TLS, and trust the CA in this PEM `file`")
	flags.StringVar(&s.Cert, "tls-cert", "", "show the certificate in this PEM `file`")
	flags.StringVar(&s.Key, "tls-key", "", "the certificate's key, as a PEM `file`")
	flags.StringVar(&s.ServerName, "tls-server-name", "", "expect this `name` in the server's certificate")
	flags.BoolVar(&s.Insecure, "insecure", false, "allow connecting off loopback without TLS")
}
