package telemetry

import (
	"os"
	"strings"
	"testing"
)

// setEnv replaces the OTEL_* variables. They are written NAME=value, without that prefix.
func setEnv(t testing.TB, variables ...string) {
	for _, v := range os.Environ() {
		if name, _, _ := strings.Cut(v, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for _, v := range variables {
		name, value, _ := strings.Cut(v, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

func TestEnvironmentChoosesWhatIsExported(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://collector:4318"
	for _, c := range []struct {
		env             []string
		traces, metrics string // the protocol, or the start of the error
	}{
		{nil, "", ""},
		{[]string{"SERVICE_NAME=x", "EXPORTER_OTLP_PROTOCOL=grpc"}, "", ""},
		{[]string{endpoint}, "http/protobuf", "http/protobuf"},
		{[]string{endpoint, "SDK_DISABLED=True"}, "", ""},
		{[]string{endpoint, "SDK_DISABLED=false", "METRICS_EXPORTER=none"}, "http/protobuf", ""},
		{[]string{endpoint, "TRACES_EXPORTER=none", "METRICS_EXPORTER=prometheus"}, "", ""},
		{[]string{"TRACES_EXPORTER=OTLP", "METRICS_EXPORTER=prometheus, otlp"}, "http/protobuf", "http/protobuf"},
		{[]string{"EXPORTER_OTLP_TRACES_ENDPOINT=http://jaeger:4317", "EXPORTER_OTLP_PROTOCOL=gRPC "}, "grpc", ""},
		{[]string{endpoint, "EXPORTER_OTLP_PROTOCOL=grpc", "EXPORTER_OTLP_METRICS_PROTOCOL=http/protobuf"}, "grpc", "http/protobuf"},
		{[]string{endpoint, "EXPORTER_OTLP_PROTOCOL=http/json"}, "http/json", `OTEL_EXPORTER_OTLP_PROTOCOL is "http/json"; choose`},
		{[]string{"TRACES_EXPORTER=zipkin"}, `OTEL_TRACES_EXPORTER names "zipkin"; choose`, ""},
		{[]string{"EXPORTER_OTLP_TRACES_ENDPOINT=jaeger:4317"}, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT is not a URL; write", ""},
	} {
		t.Run(strings.Join(c.env, " "), func(t *testing.T) {
			setEnv(t, c.env...)
			for signal, want := range map[string]string{"traces": c.traces, "metrics": c.metrics} {
				got, err := exportProtocol(signal)
				if err != nil && (want == "" || !strings.HasPrefix(err.Error(), want)) || err == nil && got != want {
					t.Errorf("%s: got %q, %v; want %q", signal, got, err, want)
				}
			}
		})
	}
}
