// Package metrics serves Prometheus metrics, health and readiness over HTTP.
package metrics

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ringtap/ringtap/internal/platform/rpc"
)

// Func reads its metrics from their sources at each scrape.
type Func func(Sink)

// Describe implements prometheus.Collector. The metrics are not known beforehand.
func (Func) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (f Func) Collect(out chan<- prometheus.Metric) { f(out) }

// Sink takes samples. Their names get the prefix ringtap_, and labels are pairs of name and value.
type Sink chan<- prometheus.Metric

func (s Sink) send(kind prometheus.ValueType, name, help string, value float64, labels []string) {
	var names, values []string
	for i := 0; i < len(labels); i += 2 {
		names, values = append(names, labels[i]), append(values, labels[i+1])
	}
	desc := prometheus.NewDesc("ringtap_"+name, help, names, nil)
	metric, err := prometheus.NewConstMetric(desc, kind, value, values...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s <- metric
}

// Counter sends a count that only rises.
func (s Sink) Counter(name, help string, n uint64, labels ...string) {
	s.send(prometheus.CounterValue, name, help, float64(n), labels)
}

// Gauge sends a value.
func (s Sink) Gauge(name, help string, value float64, labels ...string) {
	s.send(prometheus.GaugeValue, name, help, value, labels)
}

// Flag sends 1 or 0.
func (s Sink) Flag(name, help string, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.Gauge(name, help, value, labels...)
}

// Server describes the HTTP server of a service.
type Server struct {
	// Address is HOST:PORT, or empty for no server.
	Address  string
	Security rpc.Security
	Version  string
	// Ready says why the service cannot do its job just now, or is nil.
	Ready func() error
}

// Check reports the settings that Start would refuse.
func (s Server) Check() error {
	if s.Address == "" {
		return nil
	}
	if err := rpc.CheckServer(s.Address, s.Security); err != nil {
		return fmt.Errorf("--metrics-listen: %w", err)
	}
	return nil
}

// Start serves /metrics, /healthz and /readyz, and returns where. Off loopback it needs TLS, or Security.Insecure.
func (s Server) Start(sources ...prometheus.Collector) (address string, stop func(), err error) {
	if s.Address == "" {
		return "", func() {}, nil
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(append(sources, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		Func(func(m Sink) { m.Gauge("build_info", "The version that runs.", 1, "version", s.Version) }))...)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.Handle("GET /healthz", probe(func() error { return nil }))
	mux.Handle("GET /readyz", probe(s.Ready))
	listener, err := rpc.ListenSecurely(s.Address, s.Security)
	if err != nil {
		return "", nil, fmt.Errorf("--metrics-listen: %w", err)
	}
	server := &http.Server{
		Handler:           mux,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       5 * time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	go func() { _ = server.Serve(listener) }() // ends with Close
	return listener.Addr().String(), func() { _ = server.Close() }, nil
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			_, _ = io.WriteString(w, "ok\n") // the prober has gone
		}
	}
}
