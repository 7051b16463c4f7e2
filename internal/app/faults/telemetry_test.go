package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// Tests that set OTEL_* variables can't be parallel. They run while the others wait.

const (
	callerTrace = "7d3c19a2e05b4f68a1c2d3e4f5061728"
	callerSpan  = "a1b2c3d4e5f60718"
	traceparent = "Traceparent: 00-" + callerTrace + "-" + callerSpan + "-01"
)

// A span is as OTLP spells it in JSON.
type span struct {
	Name, TraceID, SpanID, ParentSpanID string
	Attributes                          []struct {
		Key   string
		Value map[string]any
	}
}

func (s span) get(key string) string {
	for _, a := range s.Attributes {
		for _, value := range a.Value {
			if a.Key == key {
				return fmt.Sprint(value)
			}
		}
	}
	return ""
}

// collect makes gateways export their traces. Its result stops one, and returns
// what it sent: the spans by name, and the whole text.
func collect(t *testing.T) func(*gateway) (map[string][]span, string) {
	var received logBuffer
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&received, r.Body) }))
	t.Cleanup(server.Close)
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", server.URL+"/v1/traces")
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json")
	return func(g *gateway) (map[string][]span, string) {
		want(t, "shutdown", g.stop(), nil)
		spans := map[string][]span{}
		for batches := json.NewDecoder(strings.NewReader(received.String())); batches.More(); {
			var batch struct {
				ResourceSpans []struct{ ScopeSpans []struct{ Spans []span } }
			}
			if err := batches.Decode(&batch); err != nil {
				t.Fatal(err)
			}
			for _, s := range batch.ResourceSpans[0].ScopeSpans[0].Spans {
				s.TraceID, s.SpanID, s.ParentSpanID = strings.ToLower(s.TraceID), strings.ToLower(s.SpanID), strings.ToLower(s.ParentSpanID)
				spans[s.Name] = append(spans[s.Name], s)
			}
		}
		return spans, received.String()
	}
}

func TestEachBackendContinuesTheTraceFromItsAttempt(t *testing.T) {
	stop := collect(t)
	quoting := newMock(t, func(c *call) { c.json(500, `{"error":{"code":500,"message":"cannot read marmalade"}}`) })
	good := newMock(t, deep.serve)
	g := start(t, "routing: {rules: [{when: {category: code}, prefer: fast}]}", fast(quoting), steady(good))
	g.must(chat("marmalade", streamed), traceparent, "Tracestate: v=1", "Baggage: session=x", category("code"), "X-Request-Id: r1")

	spans, text := stop(g)
	if len(spans["POST "+chatPath]) != 1 || len(spans["queue"]) != 2 || len(spans["chat m"]) != 2 {
		t.Fatalf("want a request, two waits and two attempts; got %+v", spans)
	}
	request, attempts := spans["POST "+chatPath][0], spans["chat m"]
	want(t, "the request's parent", request.ParentSpanID, callerSpan)
	want(t, "the request's ID", request.get("draftgate.request_id"), "r1")
	want(t, "the request's error", request.get("error.type"), "")
	for i, m := range []*mock{quoting, good} {
		header := m.seen()[0].Header
		want(t, "the attempt's parent", attempts[i].ParentSpanID, request.SpanID)
		want(t, "traceparent", header.Get("Traceparent"), "00-"+callerTrace+"-"+attempts[i].SpanID+"-01")
		want(t, "tracestate", header.Get("Tracestate"), "v=1")
		want(t, "baggage", header.Get("Baggage"), "")
	}
	want(t, "the first attempt's error", attempts[0].get("error.type"), "backend_error")
	want(t, "the first attempt's status", attempts[0].get("http.response.status_code"), "500")
	want(t, "the second attempt's reason", attempts[1].get("draftgate.reason"), "failover")
	want(t, "the second attempt's acceptance", attempts[1].get("draftgate.acceptance"), "0.75")
	wantText(t, g.log.String(), "request_id=r1 trace_id="+callerTrace)
	for _, private := range []string{"marmalade", answer} {
		want(t, "exported "+private, strings.Contains(text, private), false)
	}
}

func TestBrokenStreamStillEndsItsSpans(t *testing.T) {
	stop := collect(t)
	m := newMock(t, func(c *call) { c.send(delta("Well, ")) })
	g := start(t, "", fast(m))
	g.post(g.fresh(streamed), "Traceparent: nonsense", "Tracestate: v=1")
	spans, _ := stop(g)
	for _, name := range []string{"POST " + chatPath, "chat m"} {
		if len(spans[name]) != 1 {
			t.Fatalf("want one %q, got %+v", name, spans)
		}
		want(t, name, spans[name][0].get("error.type"), "backend_error")
	}
	wantText(t, m.seen()[0].Header.Get("Traceparent"), spans["chat m"][0].TraceID)
	want(t, "the tracestate of a refused traceparent", m.seen()[0].Header.Get("Tracestate"), "")
}

func TestUnsampledTraceIsPassedOnAndNotExported(t *testing.T) {
	stop := collect(t)
	m := newMock(t, deep.serve)
	g := start(t, "", fast(m))
	g.must(g.fresh(), strings.TrimSuffix(traceparent, "01")+"00")
	_, text := stop(g)
	want(t, "exported", text, "")
	if got := m.seen()[0].Header.Get("Traceparent"); !strings.Contains(got, callerTrace) || !strings.HasSuffix(got, "-00") {
		t.Errorf("the backend got the traceparent %q", got)
	}
}

func TestPropagatorsAreChosenByTheEnvironment(t *testing.T) {
	collect(t)
	t.Setenv("OTEL_PROPAGATORS", "b3, Baggage")
	m := newMock(t, deep.serve)
	g := start(t, "", fast(m))
	g.must(g.fresh(), "B3: "+callerTrace+"-"+callerSpan+"-1", "Baggage: team=a")
	wantText(t, m.seen()[0].Header.Get("B3"), callerTrace)
	want(t, "baggage", m.seen()[0].Header.Get("Baggage"), "team=a")
}

func TestCallersTracePassesThroughWhileTracingIsOff(t *testing.T) {
	t.Parallel()
	m := newMock(t, failing(500))
	g := start(t, "", fast(m))
	g.post(g.fresh(), traceparent)
	want(t, "the backend's header", "Traceparent: "+m.seen()[0].Header.Get("Traceparent"), traceparent)
	wantText(t, g.log.String(), "trace_id="+callerTrace)
}

func (g *gateway) wantMetric(line string) {
	g.t.Helper()
	eventually(g.t, "/metrics has "+line, func() bool { return strings.Contains(g.get(g.adminURL("/metrics")).body, "\n"+line+"\n") })
}

func TestRequestIsCountedUnderItsOutcome(t *testing.T) {
	type outcome struct {
		settings string
		script   script
		body     string
		labels   string
	}
	const keyed = "keys: [{name: a, key: sk-0123456789abcdef0123}]"
	stream := chat("Hello.", streamed)
	stalls := func(c *call) { c.send(delta("Well, ")); hang(c) }
	served := func(name string) string { return `model="m",outcome="` + name + `",pool="fast"` }
	each(t, map[string]outcome{
		"ok":            {"", deep.serve, stream, served("ok")},
		"refused":       {"", failing(400), stream, served("bad_request")},
		"failed":        {"", failing(500), stream, served("backend_error")},
		"first byte":    {"timeouts: {first_byte: 50ms}", hang, stream, served("first_byte_timeout")},
		"idle":          {"timeouts: {idle: 200ms}", stalls, stream, served("idle_timeout")},
		"total":         {"timeouts: {total: 1s}", stalls, stream, served("total_timeout")},
		"unknown model": {"", hang, `{"model":"made-up"}`, `model="",outcome="bad_request",pool=""`},
		"no key":        {keyed, hang, stream, `model="",outcome="unauthorized",pool=""`},
	}, func(t *testing.T, c outcome) {
		g := start(t, c.settings, fast(newMock(t, c.script)))
		g.wantMetric("draftgate_requests_total{" + c.labels + "} 0")
		g.post(c.body)
		g.wantMetric("draftgate_requests_total{" + c.labels + "} 1")
	})
}

func TestQueueShowsInTheMetrics(t *testing.T) {
	t.Parallel()
	m := newMock(t, hang, withSlots(1))
	g := start(t, "queue: {max_waiting: 1}", fast(m))
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	g.background(ctx, g.fresh())
	g.wantMetric(`draftgate_backend_in_flight{backend="` + m.URL + `",model="m",pool="fast"} 1`)
	waiting, giveUp := context.WithCancel(ctx)
	g.background(waiting, g.fresh())
	g.wantMetric(`draftgate_queue_length{model="m"} 1`)
	g.post(g.fresh())
	g.wantMetric(`draftgate_requests_total{model="m",outcome="queue_full",pool=""} 1`)
	giveUp()
	g.wantMetric(`draftgate_requests_total{model="m",outcome="canceled",pool=""} 1`)
	g.wantMetric(`draftgate_queue_wait_seconds_count{model="m"} 2`)
	g.wantMetric(`draftgate_queue_wait_seconds_bucket{model="m",le="0"} 1`)
	leave()
	g.wantMetric(`draftgate_requests_total{model="m",outcome="canceled",pool="fast"} 1`)
}

func TestReplyFiguresReachTheMetrics(t *testing.T) {
	each(t, bothModes, func(t *testing.T, mode string) {
		r := deep
		r.prompt, r.cached = 12, 30
		g := start(t, "", fast(newMock(t, r.serve)))
		g.must(g.fresh(mode), category("code"))
		const labels = `{category="code",model="m",pool="fast"`
		for _, line := range []string{
			"tokens_total" + labels + `,type="input"} 12`,
			"tokens_total" + labels + `,type="cached"} 30`,
			"tokens_total" + labels + `,type="output"} 251`,
			"drafted_tokens_total" + labels + "} 200",
			"accepted_tokens_total" + labels + "} 150",
			"acceptance_ratio" + labels + "} 0.75",
			"output_tokens_per_second_sum" + labels + "} 100",
			"time_to_first_token_seconds_count" + labels + "} 1",
		} {
			g.wantMetric("draftgate_" + line)
		}
	})
}

func TestSpansAreNamedForTheirMethod(t *testing.T) {
	stop := collect(t)
	g := start(t, "", fast(newMock(t, deep.serve)))
	methods := []string{http.MethodGet, http.MethodDelete}
	for _, method := range methods {
		want(t, "status", read(g.do(t.Context(), method, g.url("/v1/responses/resp_1"), "")).status, http.StatusNotFound)
	}
	spans, _ := stop(g)
	for _, method := range methods {
		named := spans[method+" /v1/responses/{id}"]
		if len(named) != 1 || named[0].get("http.request.method") != method {
			t.Errorf("no span is a %s, in %+v", method, spans)
		}
	}
}
