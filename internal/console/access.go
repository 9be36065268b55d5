package console

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strings"

	"github.com/ringtap/ringtap/internal/platform/rpc"
)

// Access says where a console listens, and who may use it.
type Access struct {
	// Address is HOST:PORT.
	Address string
	// Security has the server's certificate, and a CA if clients must log in with one of theirs.
	Security rpc.Security
	// Token, unless it is empty, is what clients must log in with.
	Token string
	// Hosts are more names by which a console without TLS may be called, as behind a proxy.
	Hosts []string
}

func (a *Access) hasLogin() bool { return a.Token != "" || a.Security.CA != "" }

// IsExposed reports whether other hosts can reach the console without TLS, or without a login.
func (a *Access) IsExposed() bool {
	return !rpc.IsLoopback(a.Address) && (!a.Security.UsesTLS() || !a.hasLogin())
}

// Check reports the settings that Start would refuse.
func (a *Access) Check() error {
	if err := rpc.CheckAddress(a.Address); err != nil {
		return err
	}
	if a.IsExposed() && !a.Security.Insecure {
		const problem = "the console at %s can be reached from other hosts, so it needs TLS (--web-tls-cert and --web-tls-key) " +
			"and a login (--web-token-file or --web-tls-ca): give those, or --insecure"
		return fmt.Errorf(problem, a.Address)
	}
	if a.Security.UsesTLS() && (a.Security.Cert == "" || a.Security.Key == "") {
		return errors.New("the console's TLS needs a certificate and its key: give --web-tls-cert and --web-tls-key")
	}
	return rpc.CheckServer(a.Address, a.Security)
}

// listen opens the port, and returns the URL at which this host reaches it.
func (a *Access) listen() (listener net.Listener, url string, err error) {
	if err := a.Check(); err != nil {
		return nil, "", err
	}
	listener, err = rpc.Listen(a.Address)
	if err != nil {
		return nil, "", err
	}
	host, _, _ := net.SplitHostPort(a.Address)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	address, _ := netip.ParseAddr(host)
	if host == "" || address.IsUnspecified() {
		host = "localhost"
	}
	if !a.Security.UsesTLS() {
		return listener, "http://" + net.JoinHostPort(host, port) + "/", nil
	}
	listener, err = rpc.WithTLS(listener, a.Security)
	return listener, "https://" + net.JoinHostPort(host, port) + "/", err
}

// tokenPattern is what fits in a header, and is too long to guess.
var tokenPattern = regexp.MustCompile(`^[!-~]{16,512}$`)

// ReadToken returns the token in a file. An error shows nothing of what the file holds.
func ReadToken(path string) (string, error) {
	const remedy = "make one with `head -c 24 /dev/urandom | base64 > FILE`"
	const longerThanAnyToken = 4096
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the token: %w; %s", err, remedy)
	}
	defer file.Close() //nolint:errcheck // only read
	content, err := io.ReadAll(io.LimitReader(file, longerThanAnyToken))
	if err != nil {
		return "", fmt.Errorf("cannot read the token: %w; %s", err, remedy)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(content), "\ufeff"))
	if !tokenPattern.MatchString(token) {
		return "", fmt.Errorf("%s holds no token, which is one word of 16 to 512 ASCII characters: %s", path, remedy)
	}
	return token, nil
}
