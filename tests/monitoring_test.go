package tests

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/ringtap/ringtap/internal/dev/lab"
	"github.com/ringtap/ringtap/internal/dev/testkit"
)

func TestPrometheusScrapesBothServices(t *testing.T) {
	testkit.Need(t, testkit.Program("prometheus"))
	const name = `a "b" \ ../é`
	h, dir := newHost(t), t.TempDir()
	example, err := os.ReadFile(testkit.Root("examples", "loopback.yaml"))
	check(t, err)
	collector, _ := h.serve("collector", "serve", "--metrics-listen", "127.0.0.1:7471", "--store", dir+"/history",
		"--buffer", "disk", "--export", dir+"/parquet")
	h.serve("softswitch", "--generate", "--rate", "5k")
	config := testkit.WriteFile(t, "c.yaml", strings.Replace(string(example), "soft1", "'"+name+"'", 1))
	controller := h.start("controller", "run", "--metrics-listen", "127.0.0.1:7472", "--config", config)
	h.awaitCollected(100)
	logs := collector.Output() + controller.Output()
	scrape := testkit.WriteFile(t, "p.yaml", fmt.Sprintf(`global: {scrape_interval: 500ms}
rule_files: [%q]
scrape_configs: [{job_name: ringtap, static_configs: [{targets: ['127.0.0.1:7471', '127.0.0.1:7472']}]}]`,
		testkit.Root("monitoring", "alerts.yaml")))
	server, err := lab.Start(h.ns.Command("prometheus",
		"--web.listen-address=127.0.0.1:9090", "--storage.tsdb.path="+dir+"/tsdb", "--config.file="+scrape))
	check(t, err)
	defer server.Kill()
	finds := func(expr string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			_, answer := h.get("http://127.0.0.1:9090/api/v1/query?query=" + url.QueryEscape(expr))
			if !strings.Contains(answer, `"value":`) {
				return fmt.Errorf("%s gives %s", expr, answer)
			}
			return nil
		})
	}
	const accountedFor = "ringtap_records_collected_total + ringtap_records_lost_total + " +
		"ringtap_records_overrun_total + ringtap_records_pending"
	finds(fmt.Sprintf("ringtap_records_sent_total{switch=%q} == (%s) > 0", name, accountedFor))

	dashboard, err := os.ReadFile(testkit.Root("monitoring", "dashboard.json"))
	check(t, err)
	panels := decode[struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}](t, string(dashboard))[0].Panels
	for _, panel := range panels {
		for _, target := range panel.Targets {
			finds(strings.NewReplacer("$switch", ".*", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	alerts, err := os.ReadFile(testkit.Root("monitoring", "alerts.yaml"))
	check(t, err)
	for _, metric := range regexp.MustCompile(`ringtap_\w+`).FindAllString(string(alerts), -1) {
		finds(metric)
	}

	for _, service := range []string{"http://127.0.0.1:7471", "http://127.0.0.1:7472"} {
		_, page := h.get(service + "/metrics")
		lint := exec.Command("promtool", "check", "metrics")
		lint.Stdin = strings.NewReader(page)
		healthy, _ := h.get(service + "/healthz")
		ready, _ := h.get(service + "/readyz")
		if healthy != 200 || ready != 200 || runToEnd(t, lint).code != 0 {
			t.Errorf("%s: health %d, readiness %d, or promtool objects to:\n%s", service, healthy, ready, page)
		}
	}
	now := collector.Output() + controller.Output()
	if now != logs {
		t.Errorf("all is well, and the logs have grown to:\n%s", now)
	}
	h.await(h.start("collector", "status", "--watch", "--json"), `(\{"streams".*\n){2}`)
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	testkit.Need(t, testkit.Program("promtool"))
	for _, args := range [][]string{
		{"check", "rules", testkit.Root("monitoring", "alerts.yaml")},
		{"test", "rules", "testdata/alerts_test.yaml"},
	} {
		r := runToEnd(t, exec.Command("promtool", args...))
		if r.code != 0 {
			t.Errorf("%+v", r)
		}
	}
}
