package telemetry

import (
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel/propagation"
)

// This file reads the standard variables that the SDK leaves to its caller. The
// SDK and its exporters read the rest: samplers, headers, TLS and batching.

// The OTLP protocols.
const (
	protocolGRPC     = "grpc"
	protocolProtobuf = "http/protobuf"
	protocolJSON     = "http/json"
)

// exportProtocol returns the protocol by which a signal, "traces" or "metrics",
// is to be exported, or "" if it is not. Unlike the specification's default, that
// takes an endpoint or an exporter's name: unasked, the gateway calls no one.
func exportProtocol(signal string) (string, error) {
	if word("OTEL_SDK_DISABLED") == "true" {
		return "", nil
	}
	upper := strings.ToUpper(signal)
	endpointVar, endpoint := otlpSetting(upper, "ENDPOINT")
	exporterVar := "OTEL_" + upper + "_EXPORTER"
	exporters := words(exporterVar)
	wanted := len(exporters) == 0 && endpoint != ""
	for _, name := range exporters {
		switch {
		case name == "otlp":
			wanted = true
		case name == "none", name == "prometheus" && signal == "metrics": // That is always served.
		default:
			return "", fmt.Errorf("%s names %.32q; choose otlp or none", exporterVar, name)
		}
	}
	if !wanted {
		return "", nil
	}

	// The exporters would pass over a bad endpoint, and call localhost instead.
	if u, err := url.Parse(endpoint); endpoint != "" && (err != nil || u.Host == "" && u.Scheme != "unix") {
		return "", fmt.Errorf("%s is not a URL; write http://host:port, or https://host:port for TLS", endpointVar)
	}
	protocolVar, protocol := otlpSetting(upper, "PROTOCOL")
	switch protocol = strings.ToLower(protocol); {
	case protocol == "":
		return protocolProtobuf, nil
	case protocol == protocolGRPC, protocol == protocolProtobuf, protocol == protocolJSON && signal == "traces":
		return protocol, nil
	}
	return "", fmt.Errorf("%s is %.32q; choose %s or %s", protocolVar, protocol, protocolGRPC, protocolProtobuf)
}

// otlpSetting returns the signal's own variable if it is set, else the shared one.
func otlpSetting(signal, setting string) (name, value string) {
	for _, name = range []string{"OTEL_EXPORTER_OTLP_" + signal + "_" + setting, "OTEL_EXPORTER_OTLP_" + setting} {
		if value = strings.TrimSpace(os.Getenv(name)); value != "" {
			break
		}
	}
	return name, value
}

// propagator leaves baggage out of its default, because that would carry what a
// client likes past the short list of headers that reach a backend.
func propagator(log *slog.Logger) propagation.TextMapPropagator {
	names := words("OTEL_PROPAGATORS")
	if len(names) == 0 {
		return propagation.TraceContext{}
	}
	known, err := autoprop.TextMapPropagator(names...)
	if err != nil {
		log.Warn("part of OTEL_PROPAGATORS is ignored; choose from tracecontext, baggage, b3, b3multi, jaeger, xray, ottrace and none", "error", err)
	}
	if known == nil {
		return propagation.TraceContext{}
	}
	return known
}

func word(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }

func words(name string) []string { return strings.Fields(strings.ReplaceAll(word(name), ",", " ")) }
