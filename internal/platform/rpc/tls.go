package rpc

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"

	"google.golang.org/grpc/credentials"
)

// keyFiles reads the TLS files again for each handshake, so that a renewed
// certificate needs no restart. While they cannot be read, as in the middle of
// a renewal, the last good ones serve.
type keyFiles struct {
	security Security

	mu    sync.Mutex
	certs []tls.Certificate
	roots *x509.CertPool
}

func (k *keyFiles) load() error {
	s := k.security
	var certs []tls.Certificate
	var roots *x509.CertPool
	if (s.Cert == "") != (s.Key == "") {
		return errors.New("a TLS certificate and its key go together: give both")
	}
	if s.Cert != "" {
		cert, err := tls.LoadX509KeyPair(s.Cert, s.Key)
		if err != nil {
			return fmt.Errorf("cannot use TLS certificate %s with key %s: %w; give a matching pair of PEM files", s.Cert, s.Key, err)
		}
		certs = append(certs, cert)
	}
	if s.CA != "" {
		pem, err := os.ReadFile(s.CA)
		if err != nil {
			return fmt.Errorf("cannot read the TLS CA: %w", err)
		}

		roots = x509.NewCertPool()
		if !roots.AppendCertsFromPEM(pem) {
			return fmt.Errorf("%s holds no certificate: give the CA as a PEM file", s.CA)
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.certs = certs
	k.roots = roots
	return nil
}

func (k *keyFiles) config() *tls.Config {
	_ = k.load() // the last good files serve
	k.mu.Lock()
	defer k.mu.Unlock()
	config := &tls.Config{MinVersion: tls.VersionTLS12, Certificates: k.certs, RootCAs: k.roots, ClientCAs: k.roots}
	if k.roots != nil {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config
}

func serverTLS(security Security) (*tls.Config, error) {
	if security.Cert == "" && security.Key == "" {
		return nil, errors.New("a TLS server needs a certificate: give --tls-cert and --tls-key")
	}
	files := &keyFiles{security: security}
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return files.config(), nil },
	}, files.load()
}

// clientCredentials is gRPC's TLS, made anew from the files for each connection.
type clientCredentials struct {
	credentials.TransportCredentials
	files *keyFiles
}

func clientTLS(security Security) (credentials.TransportCredentials, error) {
	files := &keyFiles{security: security}
	// gRPC takes the name to verify from the embedded credentials.
	embedded := credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS12, ServerName: security.ServerName})
	return clientCredentials{embedded, files}, files.load()
}

func (c clientCredentials) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return credentials.NewTLS(c.files.config()).ClientHandshake(ctx, authority, conn)
}

func (c clientCredentials) Clone() credentials.TransportCredentials { return c }
