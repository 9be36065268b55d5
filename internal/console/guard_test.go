package console

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/testkit"
	"github.com/ringtap/ringtap/internal/platform/rpc"
)

const token = "c29tZSB0b2tlbiBmb3IgdGVzdHM+/w=="

var calls = append([]string{"info", "filter", "status", "tail", "range", "export", "absent"}, questions...)

func TestOnlyTheConsolesOwnNamesAreAnswered(t *testing.T) {
	thisHost, err := os.Hostname()
	check(t, err)
	others := []string{
		"", "other.example", "other.example:8080", "localhost.other.example", "127.0.0.1.other.example:8080", "notlocalhost", ":8080",
	}
	for _, c := range []struct {
		access            Access
		answered, refused []string
	}{
		{
			Access{Address: ownAddress},
			[]string{ownAddress, "127.0.0.1", "localhost:9000", "LOCALHOST.", "[::1]:8080", "[::1]"},
			append([]string{"192.0.2.1:8080", "0.0.0.0:8080"}, others...),
		},
		{Access{Address: ownAddress, Hosts: []string{"Proxy.Example:443"}}, []string{"proxy.example", "proxy.example.:80"}, others},
		{Access{Address: ":8080"}, []string{"192.0.2.1:8080", "[2001:db8::1]:8080", "localhost", thisHost}, others},
		{Access{Address: "rack.example:8080"}, []string{"rack.example:8080"}, others},
		{Access{Address: ":8080", Security: rpc.Security{Cert: "cert.pem", Key: "key.pem"}}, []string{"other.example"}, nil},
	} {
		console := New(Config{Access: c.access})
		for _, name := range slices.Concat(c.answered, c.refused) {
			want := http.StatusOK
			if slices.Contains(c.refused, name) {
				want = http.StatusMisdirectedRequest
			}
			for _, path := range []string{"/", "/api/v1/info"} {
				r := request(t.Context(), path)
				r.Host = name
				equal(t, c.access.Address+" called "+name+path, console.record(r).Code, want)
			}
		}
	}
}

func TestPagesOfOtherSitesGetNoAnswer(t *testing.T) {
	c := newConsole(t)
	for _, site := range []string{"cross-site", "same-site"} {
		for _, call := range calls {
			wantRefusal(t, c.get(t, call, "Sec-Fetch-Site", site), http.StatusForbidden, "other sites")
		}
		equal(t, "a link to the page", c.record(request(t.Context(), "/", "Sec-Fetch-Site", site)).Code, http.StatusOK)
	}
	for _, site := range []string{"same-origin", "none"} {
		equal(t, site, c.get(t, "top", "Sec-Fetch-Site", site).Code, http.StatusOK)
	}
}

func withToken() *Console { return New(Config{Access: Access{Address: ownAddress, Token: token}}) }

func TestEveryCallNeedsTheToken(t *testing.T) {
	c := withToken()
	for _, call := range calls {
		w := c.get(t, call+"?token="+token)
		wantRefusal(t, w, http.StatusUnauthorized, "needs a login")
		equal(t, "challenge", w.Header().Get("WWW-Authenticate"), "Bearer")
	}
	for _, wrong := range []string{token[1:], token + "x", strings.ToUpper(token), ""} {
		wantRefusal(t, c.get(t, "info", "Authorization", "Bearer "+wrong), http.StatusUnauthorized, "not the token")
	}
	for _, scheme := range []string{"Bearer ", "bearer "} {
		equal(t, scheme, c.get(t, "info", "Authorization", scheme+token).Code, http.StatusOK)
	}
	equal(t, "the page, which asks for the token", c.record(request(t.Context(), "/")).Code, http.StatusOK)
}

// logIn returns the status of a login, and its cookie if there is one.
func logIn(t *testing.T, c *Console, headers ...string) (status int, cookie *http.Cookie) {
	r := request(t.Context(), "/api/v1/login", headers...)
	r.Method = http.MethodPost
	w := c.record(r)
	cookie, _ = http.ParseSetCookie(w.Header().Get("Set-Cookie"))
	return w.Code, cookie
}

func TestALoginGivesACookieInPlaceOfTheToken(t *testing.T) {
	c := withToken()
	fromAnotherSite := []string{"Authorization", "Bearer " + token, "Sec-Fetch-Site", "same-site"}
	for _, headers := range [][]string{nil, {"Authorization", "Bearer no"}, fromAnotherSite} {
		status, cookie := logIn(t, c, headers...)
		if status < http.StatusBadRequest || cookie != nil {
			t.Errorf("%q gives %d and %v", headers, status, cookie)
		}
	}

	status, cookie := logIn(t, c, "Authorization", "Bearer "+token)
	if status != http.StatusNoContent || !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || cookie.Secure {
		t.Fatalf("a login gives %d and %v", status, cookie)
	}
	sent := cookie.Name + "=" + cookie.Value
	equal(t, "with the cookie", c.get(t, "info", "Cookie", sent).Code, http.StatusOK)
	wantRefusal(t, c.get(t, "info", "Cookie", cookie.Name+"="+token), http.StatusUnauthorized, "login")
	wantRefusal(t, c.get(t, "info", "Authorization", "Bearer "+cookie.Value), http.StatusUnauthorized, "not the token")
	wantRefusal(t, withToken().get(t, "info", "Cookie", sent), http.StatusUnauthorized, "login")

	secure := New(Config{Access: Access{Address: ownAddress, Token: token, Security: rpc.Security{Cert: "cert.pem", Key: "key.pem"}}})
	_, cookie = logIn(t, secure, "Authorization", "Bearer "+token)
	equal(t, "with TLS, the cookie is for HTTPS", cookie.Secure, true)
}

// A browser keeps one cookie of a name for all ports of a host.
func TestConsolesOnFreePortsKeepTheirLoginsApart(t *testing.T) {
	var names []string
	for range 2 {
		c := New(Config{Access: Access{Address: "127.0.0.1:0", Token: token}})
		_, stop, err := c.Start()
		check(t, err)
		t.Cleanup(stop)
		_, cookie := logIn(t, c, "Authorization", "Bearer "+token)
		names = append(names, cookie.Name)
	}
	if names[0] == names[1] {
		t.Errorf("both cookies are named %s", names[0])
	}
}

func TestNothingButALoginIsPosted(t *testing.T) {
	c := newConsole(t)
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions} {
		for _, path := range []string{"/", "/api/v1/top", "/api/v1/export", "/api/v1/absent"} {
			r := request(t.Context(), path)
			r.Method = method
			equal(t, method+" "+path, c.record(r).Code, http.StatusMethodNotAllowed)
		}
	}
}

func TestEveryResponseHasThePolicy(t *testing.T) {
	c := newConsole(t)
	misdirected := request(t.Context(), "/")
	misdirected.Host = "other.example"
	posted := request(t.Context(), "/")
	posted.Method = http.MethodPost
	requests := []*http.Request{misdirected, posted, request(t.Context(), "/api/v1/info", "Sec-Fetch-Site", "cross-site")}
	for _, path := range []string{"/", "/index.html", "/absent", "/a/../b", "/api/v1", "/api/v1/top", "/api/v1/top?x", "/api/v1/export"} {
		requests = append(requests, request(t.Context(), path))
	}
	for _, r := range requests {
		h := c.record(r).Header()
		policy := h.Get("Content-Security-Policy")
		isStrict := strings.HasPrefix(policy, "default-src 'none'") && strings.Contains(policy, "frame-ancestors 'none'")
		if !isStrict || strings.Contains(policy, "unsafe") || h.Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%s %v has %v", r.Method, r.URL, h)
		}
		equal(t, "who else may read it", h.Get("Access-Control-Allow-Origin"), "")
	}
	equal(t, "caching", c.get(t, "records").Header().Get("Cache-Control"), "no-store")
}

func TestOffLoopbackAConsoleNeedsTLSAndALogin(t *testing.T) {
	const exposed = "can be reached from other hosts"
	// Settings that pass the rule get as far as reading these files.
	absent := filepath.Join(t.TempDir(), "absent.pem")
	tls := rpc.Security{Cert: absent, Key: absent}
	for _, c := range []struct {
		access Access
		says   string
	}{
		{Access{Address: "127.0.0.1:0"}, ""},
		{Access{Address: "[::1]:0", Token: token}, ""},
		{Access{Address: "localhost:0"}, ""},
		{Access{Address: ":0", Security: rpc.Security{Insecure: true}}, ""},
		{Access{Address: ":0"}, exposed},
		{Access{Address: "rack.example:0"}, exposed},
		{Access{Address: "0.0.0.0:0", Token: token}, exposed},
		{Access{Address: "192.0.2.1:0", Security: tls}, exposed},
		{Access{Address: "192.0.2.1:0", Security: tls, Token: token}, absent},
		{Access{Address: "192.0.2.1:0", Security: rpc.Security{Cert: absent, Key: absent, CA: absent}}, absent},
		{Access{Address: "192.0.2.1:0", Security: rpc.Security{CA: absent}}, "--web-tls-cert and --web-tls-key"},
		{Access{Address: "127.0.0.1:0", Security: rpc.Security{Cert: absent}}, "needs a certificate and its key"},
		{Access{Address: "8080"}, "HOST:PORT"},
	} {
		err := c.access.Check()
		if c.says == "" {
			check(t, err)
			continue
		}
		testkit.Says(t, err, c.says)
	}
}

func TestATokenIsReadAsEditorsSaveIt(t *testing.T) {
	for _, content := range []string{token, token + "\n", token + "\r\n", "\ufeff" + token + "\r\n", "\n  " + token + " \t\n\n"} {
		got, err := ReadToken(testkit.WriteFile(t, "token", content))
		check(t, err)
		equal(t, "token", got, token)
	}

	inUTF16 := "\xff\xfe" + strings.Join(strings.Split(token, ""), "\x00") + "\x00"
	tooLong := strings.Repeat(token, 999)
	for _, content := range []string{"", "\n", token[:15], token + "\n" + token, "token: " + token, token + "é", inUTF16, tooLong} {
		path := testkit.WriteFile(t, "token", content)
		_, err := ReadToken(path)
		testkit.Says(t, err, path, "holds no token", "make one")
		if err != nil && strings.Contains(err.Error(), token[:10]) {
			t.Errorf("the error shows the file: %v", err)
		}
	}
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent")} {
		_, err := ReadToken(path)
		testkit.Says(t, err, "cannot read the token", path)
	}
}
