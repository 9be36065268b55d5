package console

import (
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/ringtap/ringtap/internal/platform/rpc"
)

// This file decides which requests are answered.

// contentPolicy lets the page use its own script, style and API, and nothing else. It also forbids turning text into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func setSecurityHeaders(h http.Header) {
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

type guard struct {
	access Access
	// names are those that the Host header may have, in lower case.
	names []string
	// session is the cookie of a browser that has logged in. It is not the token, since a browser sends it to every port of the host.
	session http.Cookie
}

func newGuard(access Access) *guard {
	listening, port, _ := net.SplitHostPort(access.Address)
	g := &guard{access: access, names: append([]string{"localhost", listening}, access.Hosts...)}
	own, err := os.Hostname()
	if err == nil && !rpc.IsLoopback(access.Address) {
		g.names = append(g.names, own)
	}
	for i, name := range g.names {
		g.names[i] = hostName(name)
	}
	if port == "0" { // any free port, so that the number does not tell this host's consoles apart
		port = rand.Text()
	}
	g.session = http.Cookie{
		Name:     "ringtap-" + port,
		Value:    rand.Text(),
		HttpOnly: true,
		Secure:   access.Security.UsesTLS(),
		SameSite: http.SameSiteStrictMode,
	}
	return g
}

// hostName returns a host without its port and its last dot, in lower case.
func hostName(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
}

// checkHost keeps out a page of another site whose name has been made to point here. With TLS the certificate does that.
func (g *guard) checkHost(header string) error {
	name := hostName(header)
	address, err := netip.ParseAddr(name)
	isOwnAddress := err == nil && (address.IsLoopback() || !rpc.IsLoopback(g.access.Address))
	if g.access.Security.UsesTLS() || isOwnAddress || name != "" && slices.Contains(g.names, name) {
		return nil
	}
	return fmt.Errorf("this console does not answer to the name %q: use its address, or start it with --web-host and that name", name)
}

// admit checks a request to the API. A client's certificate has been checked by then.
func (g *guard) admit(r *http.Request) error {
	site := r.Header.Get("Sec-Fetch-Site")
	if site == "cross-site" || site == "same-site" {
		return refuse(http.StatusForbidden, "the API does not answer pages of other sites: open the console itself")
	}
	if g.access.Token == "" {
		return nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	hasToken := strings.EqualFold(scheme, "Bearer")
	if hasToken && isSecret(token, g.access.Token) {
		return nil
	}
	if hasToken {
		return refuse(http.StatusUnauthorized, "that is not the token: take the one in the console's --web-token-file")
	}
	cookie, err := r.Cookie(g.session.Name)
	if err == nil && isSecret(cookie.Value, g.session.Value) {
		return nil
	}
	return refuse(http.StatusUnauthorized, "the console needs a login: send its token as `Authorization: Bearer TOKEN`")
}

func isSecret(given, secret string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(secret)) == 1
}

// logIn gives a browser that shows the token a cookie in its place.
func (g *guard) logIn(w http.ResponseWriter, r *http.Request) {
	if err := g.admit(r); err != nil {
		(&response{w: w}).fail(err)
		return
	}
	http.SetCookie(w, &g.session)
	w.WriteHeader(http.StatusNoContent)
}
