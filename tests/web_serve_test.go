package tests

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ringtap/ringtap/internal/dev/testkit"
)

// This file starts the console in each of its ways: `web`, `serve --web` and `demo --web`.

const webToken = "a-token-that-is-long-enough"

func TestServeHasAConsoleUnderTheLimitsOfItsQueryService(t *testing.T) {
	t.Parallel()
	h := host{T: t}
	process, _ := h.serveHistory(oddHistory(t), "--web", "127.0.0.1:0")
	api := h.servedAPI(process)
	for _, name := range apiQuestions {
		reply := api.ask(name)
		h.wantPrinted(reply.Commands[0], reply.Answer)
	}
	h.wantStatusFrom(api.ask("status").Commands[0])
	if process.Stop().ExitCode() != 0 {
		t.Error("it does not stop cleanly")
	}

	process, _ = h.serveHistory(t.TempDir(), "--web", "127.0.0.1:0", "--max-questions", "0")
	h.servedAPI(process).refusesCall("top", http.StatusForbidden, "--max-questions is 0")
}

func (h host) wantStatusFrom(line string) {
	h.Helper()
	r := h.paste(h.TempDir(), line+" --json")
	if r.code != 0 || !strings.Contains(r.stdout, `"streams"`) {
		h.Errorf("%s: exit %d: %s", line, r.code, r.stderr)
	}
}

func TestAConfigFileGivesAConsoleWithoutAHistory(t *testing.T) {
	t.Parallel()
	h := host{T: t}
	text := "engine: memory\nlisten: 127.0.0.1:0\nweb: 127.0.0.1:0\nweb_token_file: token\nweb_host: [a.example, b.example]\n"
	config := testkit.WriteFile(t, "collector.yaml", text)
	check(t, os.WriteFile(filepath.Join(filepath.Dir(config), "token"), []byte(webToken+"\n"), 0o600))

	settings := h.run("collector", "serve", "--config", config, "--check").stdout
	if !strings.Contains(settings, "b.example") || !strings.Contains(settings, "web_memory") || strings.Contains(settings, webToken) {
		t.Errorf("the settings are:\n%s", settings)
	}

	process, _ := h.serve("collector", "serve", "--config", config)
	api := h.servedAPI(process)
	api.refusesCall("status", http.StatusUnauthorized, "login")
	api.token = webToken
	api.ask("status")
	api.refusesCall("top", http.StatusConflict, "--store")
	trust := api.ask("tail").Trust
	if trust != "open" || strings.Contains(process.Output(), webToken) {
		t.Errorf("the live packets have the trust %q, or the log has the token", trust)
	}
}

// keyAndCertificateFor returns the path of a file that has both, for a name and for no address.
func keyAndCertificateFor(t *testing.T, name string) string {
	public, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	content := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
	return testkit.WriteFile(t, "both.pem", append(content, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})...))
}

func TestTheCommandsOfAConsoleReachAMainPortWithTLS(t *testing.T) {
	t.Parallel()
	h, dir := host{T: t}, t.TempDir()
	mutual := issueCertificates(t, dir)
	named := keyAndCertificateFor(t, "*.racks.example")
	process, _ := h.serveHistory(t.TempDir(), append([]string{"--web", "127.0.0.1:0"}, mutual[2:]...)...)
	h.wantStatusFrom(h.servedAPI(process).ask("status").Commands[0])

	process, _ = h.serveHistory(t.TempDir(), "--web", "127.0.0.1:0", "--tls-cert", named, "--tls-key", named)
	h.wantStatusFrom(h.servedAPI(process).ask("status").Commands[0])

	process, _ = h.serveHistory(t.TempDir(), append([]string{"--web", "127.0.0.1:0"}, mutual...)...)
	own := strings.NewReplacer("YOUR-CERT.pem", mutual[3], "YOUR-KEY.pem", mutual[5])
	h.wantStatusFrom(own.Replace(h.servedAPI(process).ask("status").Commands[0]))

	_, collector := h.serveHistory(t.TempDir(), mutual...)
	h.wantStatusFrom(h.webAPI(append([]string{"--collector", collector}, mutual...)...).ask("status").Commands[0])
}

// httpsClient trusts the authority in one directory, and has the certificate in another unless that is empty.
func httpsClient(t *testing.T, trusted, own string) *http.Client {
	authority, err := os.ReadFile(filepath.Join(trusted, "ca.pem"))
	check(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(authority)
	if own != "" {
		certificate, err := tls.LoadX509KeyPair(filepath.Join(own, "cert.pem"), filepath.Join(own, "key.pem"))
		check(t, err)
		config.Certificates = []tls.Certificate{certificate}
	}
	return &http.Client{Transport: &http.Transport{TLSClientConfig: config}, Timeout: time.Minute}
}

func TestAConsoleWithTLSTakesATokenOrAClientCertificate(t *testing.T) {
	t.Parallel()
	h := host{T: t}
	server, readers := t.TempDir(), t.TempDir()
	own := issueCertificates(t, server)
	readersCA := issueCertificates(t, readers)[1]
	flags := []string{"--store", oddHistory(t), "--web-tls-cert", own[3], "--web-tls-key", own[5]}

	api := h.webAPI(slices.Concat(flags, []string{"--web-token-file", testkit.WriteFile(t, "token", webToken)})...)
	api.client = httpsClient(t, server, "")
	api.refusesCall("top", http.StatusUnauthorized, "login")
	api.token = webToken
	api.ask("top")
	if !strings.HasPrefix(api.url, "https://127.0.0.1:") {
		t.Errorf("it is at %s", api.url)
	}

	api = h.webAPI(slices.Concat(flags, []string{"--web-tls-ca", readersCA})...)
	for who, dir := range map[string]string{"no certificate": "", "one from another authority": server} {
		api.client = httpsClient(t, server, dir)
		response, err := api.send("top")
		if err == nil {
			check(t, response.Body.Close())
			t.Errorf("a client with %s gets %s", who, response.Status)
		}
	}
	api.client = httpsClient(t, server, readers)
	api.ask("top")
}

func TestAConsoleWithWrongSettingsDoesNotStart(t *testing.T) {
	t.Parallel()
	h := host{T: t}
	// No host has this address, so nothing would listen even if the rule failed.
	const elsewhere = "192.0.2.1:0"
	own := issueCertificates(t, t.TempDir())
	withTLS := []string{"--web-tls-cert", own[3], "--web-tls-key", own[5]}
	withToken := []string{"--web-token-file", testkit.WriteFile(t, "token", webToken)}
	web := []string{"collector", "web", "--store", oddHistory(t), "--listen"}
	serve := []string{"collector", "serve", "--check", "--engine", "memory", "--listen", "127.0.0.1:0"}
	served := slices.Concat(serve, []string{"--web", elsewhere})
	for _, flags := range [][]string{nil, withTLS, withToken} {
		h.refuses(slices.Concat(web, []string{elsewhere}, flags), "other hosts", "--web-token-file", "--insecure")
		h.refuses(slices.Concat(served, flags), "other hosts", "--web-token-file", "--insecure")
	}
	h.refuses(slices.Concat(serve, withToken), "give --web")
	h.refuses(slices.Concat(web, []string{"127.0.0.1:0", "--web-token-file", testkit.WriteFile(t, "token", "short")}), "holds no token")
	h.refuses([]string{"collector", "web", "--listen", "127.0.0.1:0", "--store", filepath.Join(t.TempDir(), "absent")}, "absent")
	taken := strings.Trim(strings.TrimPrefix(h.webAPI(web[2:4]...).url, "http:"), "/")
	h.refuses(append(web, taken), taken, "in use")

	const warning = "others on the network can read every record"
	for _, flags := range [][]string{slices.Concat(withTLS, withToken), slices.Concat(own[2:], withToken), {"--insecure"}} {
		r := h.run("collector", slices.Concat(served[1:], flags)...)
		if strings.Contains(r.stderr, warning) != (flags[0] == "--insecure") {
			t.Errorf("with %q it says %q", flags, r.stderr)
		}
	}
}

func TestTheLiveDemoServesItsConsoleAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	h, temporary := host{T: t}, t.TempDir()
	command := h.command("collector", "demo", "--web", "127.0.0.1:0")
	command.Env = append(os.Environ(), "TMPDIR="+temporary)
	process := h.launch("collector", command)
	api := apiClient{host: h, url: h.await(process, `(?s)a microburst.*The console is at (http://127\.0\.0\.1:\d+/)\n`)[1]}
	testkit.Eventually(t, func() error {
		switches := decode[struct{ Switches []struct{ Records int } }](t, string(api.ask("losses").Answer))[0].Switches
		if len(switches) != 4 {
			return fmt.Errorf("the switches have %v", switches)
		}
		return nil
	})
	h.wantStatusFrom(api.ask("status").Commands[0])
	during, err := os.ReadDir(temporary)
	check(t, err)

	process.Signal(syscall.SIGINT)
	testkit.Returns(t, "the demo", func() { <-process.Exited() })
	after, err := os.ReadDir(temporary)
	check(t, err)
	if len(during) != 1 || len(after) != 0 || process.Stop().ExitCode() != 0 {
		t.Errorf("it had %v, left %v, and ended with %v", during, after, process.Stop())
	}
}

func TestTheLiveDemoKeepsAStoreThatItWasGiven(t *testing.T) {
	t.Parallel()
	h, dir := host{T: t}, t.TempDir()
	process := h.start("collector", "demo", "--web=127.0.0.1:0", "--store", dir, "--seed", "5", "--json")
	started := decode[struct{ URL, Collector, Store string }](t, h.await(process, `(?s)\{.*\}`)[0])[0]
	h.awaitCollected(1, "--collector", started.Collector)
	apiClient{host: h, url: started.URL}.ask("info")
	process.Stop()
	if started.Store != dir || len(h.query(dir, "--limit", "1")) != 1 {
		t.Errorf("it says %+v, or has kept no record", started)
	}
}

func TestTheTwoDemosKeepTheirFlagsApart(t *testing.T) {
	t.Parallel()
	h := host{T: t}
	h.refuses([]string{"collector", "demo", "--web", "127.0.0.1:0", "--count", "5"}, "--count", "leave out --web")
	h.refuses([]string{"collector", "demo", "--web", "192.0.2.1:0"}, "stays on loopback")
	h.refuses([]string{"collector", "demo", "--web", "nowhere"}, "HOST:PORT")
	h.refuses([]string{"collector", "demo", "127.0.0.1:0"}, "127.0.0.1:0")
	bare := h.run("collector", "demo", "--link", "memory", "--count", "100").stdout
	if !strings.HasPrefix(bare, "The soft switch wrote the headers of 100 packets") || strings.Contains(bare, "console") {
		t.Errorf("the bare demo says:\n%s", bare)
	}
}
