// Package rpc opens ringtap's gRPC servers and clients, with one rule for both:
// off loopback a link needs TLS, or the user's explicit leave to go without.
package rpc

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
)

// maxResponse is the largest answer that a client takes. It holds a pipeline, or
// the missing ranges of many streams.
const maxResponse = 256 << 20

// Security says how a link is protected.
type Security struct {
	// CA names a PEM file of the authorities that the other end's certificate
	// must come from. On a server it turns on mutual TLS.
	CA string
	// Cert and Key name the PEM files of this end's certificate.
	Cert, Key string
	// ServerName is the name that a client expects, if not the host that it dials.
	ServerName string
	// Insecure allows a link without TLS off loopback.
	Insecure bool
}

// UsesTLS reports whether any certificate or key is given.
func (s Security) UsesTLS() bool { return s.CA != "" || s.Cert != "" || s.Key != "" }

// CheckAddress reports whether address is HOST:PORT.
func CheckAddress(address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%q is not an address: use HOST:PORT, such as 127.0.0.1:7470 or [::1]:7470", address)
	}
	return nil
}

// Resolve reads HOST:PORT, and looks the host up if it is a name.
func Resolve(address string) (netip.AddrPort, error) {
	if err := CheckAddress(address); err != nil {
		return netip.AddrPort{}, err
	}
	found, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("%w: use an IP address", err)
	}
	return netip.AddrPortFrom(cmp.Or(found.AddrPort().Addr().Unmap(), netip.IPv4Unspecified()), found.AddrPort().Port()), nil
}

// IsLoopback reports whether HOST:PORT can only be on this host.
func IsLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// Listen opens a TCP port.
func Listen(address string) (net.Listener, error) {
	return ListenWith(address, func(address string) (net.Listener, error) { return net.Listen("tcp", address) })
}

// ListenWith opens a port with listen, and words its failure.
func ListenWith[L net.Listener](address string, listen func(string) (L, error)) (listener L, err error) {
	if err := CheckAddress(address); err != nil {
		return listener, err
	}
	listener, err = listen(address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return listener, fmt.Errorf("%s is in use: stop the program that has that port, or listen on another", address)
	} else if err != nil {
		return listener, fmt.Errorf("cannot listen on %s: %w; name an address of this host", address, err)
	}
	return listener, nil
}

func exposed(address string) error {
	return fmt.Errorf("%s can be reached from other hosts: give --tls-cert and --tls-key, or --insecure", address)
}

// ListenSecurely opens a TCP port for HTTP: plain on loopback, and otherwise by the rule for gRPC.
func ListenSecurely(address string, security Security) (net.Listener, error) {
	listener, err := Listen(address)
	switch {
	case err != nil || IsLoopback(address) || security.Insecure && !security.UsesTLS():
		return listener, err
	case !security.UsesTLS():
		return nil, errors.Join(exposed(address), listener.Close())
	}
	return WithTLS(listener, security)
}

// WithTLS returns a listener whose connections have TLS. If that fails, it closes the listener.
func WithTLS(listener net.Listener, security Security) (net.Listener, error) {
	config, err := serverTLS(security)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return tls.NewListener(listener, config), nil
}

// CheckServer reports what NewServer would refuse.
func CheckServer(address string, security Security) error {
	_, err := serverCredentials(address, security)
	return err
}

func serverCredentials(address string, security Security) (credentials.TransportCredentials, error) {
	if err := CheckAddress(address); err != nil {
		return nil, err
	}
	if security.UsesTLS() {
		config, err := serverTLS(security)
		return credentials.NewTLS(config), err
	}
	if !security.Insecure && !IsLoopback(address) {
		return nil, exposed(address)
	}
	return insecure.NewCredentials(), nil
}

// DropSilentClientsAfter makes a server end the connection of a client that has answered nothing for so long.
func DropSilentClientsAfter(silence time.Duration) grpc.ServerOption {
	return grpc.KeepaliveParams(keepalive.ServerParameters{Time: 2 * time.Second, Timeout: silence})
}

// NewServer returns a server for address that takes requests of up to maxRequest bytes. Unless
// more says otherwise it soon drops a silent client, so that its streams and its election id are freed.
func NewServer(address string, security Security, maxRequest int, more ...grpc.ServerOption) (*grpc.Server, error) {
	creds, err := serverCredentials(address, security)
	if err != nil {
		return nil, err
	}
	usual := []grpc.ServerOption{grpc.Creds(creds), grpc.MaxRecvMsgSize(maxRequest), DropSilentClientsAfter(5 * time.Second)}
	return grpc.NewServer(append(usual, more...)...), nil
}

// Dial returns a client for address. It connects on first use, and again soon after any failure.
func Dial(address string, security Security, more ...grpc.DialOption) (*grpc.ClientConn, error) {
	if err := CheckAddress(address); err != nil {
		return nil, err
	}
	creds := insecure.NewCredentials()
	if security.UsesTLS() {
		var err error
		creds, err = clientTLS(security)
		if err != nil {
			return nil, err
		}
	} else if !security.Insecure && !IsLoopback(address) {
		return nil, fmt.Errorf("%s is on another host: give the CA of its TLS certificate, or --insecure", address)
	}
	return grpc.NewClient("passthrough:///"+address, append(more,
		grpc.WithTransportCredentials(creds), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponse)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay:  100 * time.Millisecond,
				Multiplier: 1.5,
				Jitter:     0.2,
				MaxDelay:   400 * time.Millisecond,
			},
			MinConnectTimeout: 3 * time.Second,
		}))...)
}

// Error is a failed call, in words for a person. It keeps the gRPC status.
type Error struct {
	text   string
	status *status.Status
}

func (e *Error) Error() string { return e.text }

// GRPCStatus lets status.Code see the original code.
func (e *Error) GRPCStatus() *status.Status { return e.status }

// Unreachable reports whether err means that no answer came.
func Unreachable(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded
}

// Explain words an error from a call to who, such as "collector rack1", at
// address. start tells the user how to start it.
func Explain(err error, who, address, start string) error {
	s, ok := status.FromError(err)
	if err == nil || !ok {
		return err
	}
	e := &Error{status: s, text: fmt.Sprintf("%s at %s: %s", who, address, s.Message())}
	switch {
	case s.Code() == codes.Unimplemented && strings.Contains(s.Message(), "unknown service"):
		e.text = fmt.Sprintf("%s at %s: another service answers there; correct the address", who, address)
	case Unreachable(err) && mentionsHandshake(s.Message()) && mentionsTimeout(s.Message()):
		e.text = fmt.Sprintf("%s at %s does not answer (it took the connection, and timed out): see whether it is frozen or overloaded",
			who, address)
	case Unreachable(err) && mentionsHandshake(s.Message()):
		e.text = fmt.Sprintf("%s at %s refuses the connection (%s): check the address, and the TLS settings at both ends",
			who, address, cause(s))
	case Unreachable(err):
		e.text = fmt.Sprintf("%s at %s does not answer (%s): %s, or correct the address", who, address, cause(s), start)
	}
	return e
}

// cause takes the innermost reason out of gRPC's nested descriptions.
func cause(s *status.Status) string {
	if s.Code() == codes.DeadlineExceeded {
		return "timed out"
	}
	text := strings.TrimSuffix(s.Message(), `"`)
	for _, marker := range []string{"x509: ", "tls: ", ": "} {
		i := strings.LastIndex(text, marker)
		if i >= 0 {
			return strings.TrimPrefix(text[i+len(marker):], `"`)
		}
	}
	return text
}

// mentionsHandshake reports whether gRPC's message is about the TLS or HTTP/2 handshake.
func mentionsHandshake(message string) bool {
	return strings.Contains(message, "handshake") || strings.Contains(message, "tls:") || strings.Contains(message, "preface")
}

// mentionsTimeout reports whether gRPC's message says that this end gave up waiting, and closed the connection.
func mentionsTimeout(message string) bool {
	return strings.Contains(message, net.ErrClosed.Error()) || strings.Contains(message, "deadline exceeded")
}
