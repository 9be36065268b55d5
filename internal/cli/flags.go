package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ringtap/ringtap/internal/rpc"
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
		*v.to, v.text = parsed, text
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

// JSONFlag adds --json.
func JSONFlag(flags *pflag.FlagSet, to *bool) {
	flags.BoolVar(to, "json", false, "print one JSON object")
}

// OneOf parses one of some words, in any case.
func OneOf(words ...string) func(string) (string, error) {
	return func(s string) (string, error) {
		if word := strings.ToLower(strings.TrimSpace(s)); slices.Contains(words, word) {
			return word, nil
		}
		return "", fmt.Errorf("%q is not a choice: use %s or %s", s, strings.Join(words[:len(words)-1], ", "), words[len(words)-1])
	}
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
