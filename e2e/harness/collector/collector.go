// Package collector runs the OpenTelemetry Collector's own OTLP receiver inside a
// test, and keeps what it receives.
package collector

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"

	"github.com/draftgate/draftgate/e2e/harness"
)

// A Collector takes traces and metrics until its test ends.
type Collector struct {
	URL string

	mu      sync.Mutex
	spans   []Span
	metrics map[string]bool
	text    []byte
}

// A Span is one that arrived.
type Span struct {
	Service, Name, Kind string
	TraceID, ID, Parent string
	Attributes          map[string]any
	Events              []Event
}

// An Event is one of a Span's.
type Event struct {
	Name       string
	Attributes map[string]any
}

// Start listens for one transport, "grpc" or "http", and refuses the other.
func Start(t testing.TB, transport string) *Collector {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("the collector: %v", err)
		}
	}
	addr := harness.FreeAddr(t)
	c := &Collector{URL: "http://" + addr, metrics: map[string]bool{}}
	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	must(confmap.NewFromStringMap(map[string]any{"protocols::" + transport + "::endpoint": addr}).Unmarshal(config))
	settings := receiver.Settings{ID: component.NewID(factory.Type()), TelemetrySettings: componenttest.NewNopTelemetrySettings()}

	traces, err := consumer.NewTraces(c.takeTraces)
	must(err)
	metrics, err := consumer.NewMetrics(c.takeMetrics)
	must(err)
	// Both calls return the same receiver, as they are given the same config.
	_, err = factory.CreateTraces(t.Context(), settings, config, traces)
	must(err)
	server, err := factory.CreateMetrics(t.Context(), settings, config, metrics)
	must(err)
	must(server.Start(t.Context(), componenttest.NewNopHost()))
	t.Cleanup(func() { must(server.Shutdown(context.WithoutCancel(t.Context()))) })
	return c
}

func (c *Collector) takeTraces(_ context.Context, traces ptrace.Traces) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range traces.ResourceSpans().All() {
		service, _ := resource.Resource().Attributes().Get("service.name")
		for _, scope := range resource.ScopeSpans().All() {
			for _, s := range scope.Spans().All() {
				span := Span{
					Service: service.AsString(), Name: s.Name(), Kind: s.Kind().String(),
					TraceID: s.TraceID().String(), ID: s.SpanID().String(), Parent: s.ParentSpanID().String(),
					Attributes: s.Attributes().AsRaw(),
				}
				for _, e := range s.Events().All() {
					span.Events = append(span.Events, Event{e.Name(), e.Attributes().AsRaw()})
				}
				c.spans = append(c.spans, span)
			}
		}
	}
	text, err := new(ptrace.JSONMarshaler).MarshalTraces(traces)
	c.text = append(c.text, text...)
	return err
}

func (c *Collector) takeMetrics(_ context.Context, metrics pmetric.Metrics) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range metrics.ResourceMetrics().All() {
		for _, scope := range resource.ScopeMetrics().All() {
			for _, m := range scope.Metrics().All() {
				c.metrics[m.Name()] = true
			}
		}
	}
	text, err := new(pmetric.JSONMarshaler).MarshalMetrics(metrics)
	c.text = append(c.text, text...)
	return err
}

// Spans returns those that have arrived.
func (c *Collector) Spans() []Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

// Metrics returns the names of those that have arrived.
func (c *Collector) Metrics() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.metrics))
}

// Text returns every field of all that has arrived, as JSON.
func (c *Collector) Text() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return string(c.text)
}
