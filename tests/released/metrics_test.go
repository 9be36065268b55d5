package released

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// enumerations are the labels whose values ringtap chooses. An alert can name those, so they are promised too.
var enumerations = []string{"state", "cause", "counter", "engine"}

func TestMetrics(t *testing.T) {
	b := subject(t)
	s := newSite(t)
	s.startSoftSwitch(b)
	s.startCollector(b)
	s.startController(b)
	s.awaitConfigured(b)
	s.offer(burst)
	s.awaitRelay(b)

	now := list{}
	now.addMetrics(t, "collector", s.ip+collectorMetricsPort)
	now.addMetrics(t, "controller", s.ip+controllerMetricsPort)
	guard(t, "metrics.tsv", now)
}

// addMetrics adds a service's own metrics with their labels. Those of the Go runtime are not ringtap's to promise.
func (l list) addMetrics(t *testing.T, program, address string) {
	t.Helper()
	client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}} // no proxy
	response, err := client.Get("http://" + address + "/metrics")
	check(t, err)
	defer func() { check(t, response.Body.Close()) }()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)
	check(t, err)

	for name, family := range families {
		if !strings.HasPrefix(name, "ringtap_") {
			continue
		}
		metric := program + " " + name
		l[metric] = strings.ToLower(family.GetType().String())
		for _, sample := range family.GetMetric() {
			for _, label := range sample.GetLabel() {
				l[fmt.Sprintf("%s{%s}", metric, label.GetName())] = "label"
				if slices.Contains(enumerations, label.GetName()) {
					l[fmt.Sprintf("%s{%s=%q}", metric, label.GetName(), label.GetValue())] = "label value"
				}
			}
		}
	}
}
