package tests

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// issueCertificates writes a new authority as ca.pem, and a certificate for 127.0.0.1 from it as cert.pem and key.pem.
func issueCertificates(t *testing.T, dir string) (flags []string) {
	write := func(name, kind string, der []byte, err error) {
		check(t, err)
		check(t, os.WriteFile(filepath.Join(dir, name+".pem"), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		flags = append(flags, "--tls-"+name, filepath.Join(dir, name+".pem"))
	}
	caKey, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "ca"}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, ca, ca, &caKey.PublicKey, caKey)
	write("ca", "CERTIFICATE", der, err)
	leaf := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: ca.NotAfter}
	der, err = x509.CreateCertificate(rand.Reader, leaf, ca, &key.PublicKey, caKey)
	write("cert", "CERTIFICATE", der, err)
	der, err = x509.MarshalPKCS8PrivateKey(key)
	write("key", "PRIVATE KEY", der, err)
	return flags
}

func TestMutualTLSOnBothConnectionsWithRenewal(t *testing.T) {
	h, dir := host{T: t}, t.TempDir()
	mutual := issueCertificates(t, dir)
	_, collector := h.serve("collector", append([]string{"serve", "--engine", "memory", "--listen", "127.0.0.1:0"}, mutual...)...)
	_, sw := h.serve("softswitch", append([]string{"--listen", "127.0.0.1:0"}, mutual...)...)
	config := filepath.Join(dir, "ringtap.yaml")
	configure := func(collectorTLS, switchTLS string) []string {
		text := fmt.Appendf(nil, `collectors: [{name: c, address: %q, %s}]
switches: [{name: s, address: %q, target: soft, telemetry: {collector: c, port: 3, mac: 020000000001, ip: 192.0.2.1}, %s}]`,
			collector, collectorTLS, sw, switchTLS)
		check(t, os.WriteFile(config, text, 0o600))
		return []string{"controller", "apply", "--config", config}
	}
	const full, anonymous = "tls: {ca: ca.pem, cert: cert.pem, key: key.pem}", "tls: {ca: ca.pem}"
	h.refuses(configure(full, ""), sw, "TLS settings")
	h.refuses(configure(full, anonymous), sw)
	h.refuses(configure(anonymous, full), collector)
	h.run("controller", configure(full, full)[1:]...)

	old := t.TempDir()
	check(t, os.CopyFS(old, os.DirFS(dir)))
	issueCertificates(t, dir)
	h.run("controller", configure(full, full)[1:]...)
	status := []string{"collector", "status", "--collector", collector}
	h.run("collector", slices.Concat(status[1:], mutual)...)
	h.refuses(slices.Concat(status, strings.Fields(strings.ReplaceAll(strings.Join(mutual, " "), dir, old))), "TLS settings")

	_, serverOnly := h.serve("collector", append([]string{"serve", "--engine", "memory", "--listen", "127.0.0.1:0"}, mutual[2:]...)...)
	h.run("collector", append([]string{"status", "--collector", serverOnly}, mutual[:2]...)...)
	wrongName := []string{"collector", "status", "--collector", serverOnly, "--tls-server-name", "other"}
	h.refuses(append(wrongName, mutual[:2]...), "TLS settings")
}
