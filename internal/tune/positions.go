package tune

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/draftgate/draftgate/internal/routermode"
)

// Where acceptance by position came from, as the catalogue's evidence says it.
const (
	fromCounters = "engine_counters"
	fromSweep    = "depth_sweep"
	fromNowhere  = "none"
)

// counters are a server's totals of drafts, which llama-server has from b10282.
type counters struct {
	drafts   float64
	accepted map[int]float64 // by position
}

var counterLine = regexp.MustCompile(`(?m)^\w+[:_]spec_decode_num_(drafts|accepted_tokens_per_pos)_total(?:\{(?:[^}]*?\bposition="(\d+)")?[^}]*\})? (\S+)`)

func parseCounters(metrics string) counters {
	c := counters{accepted: map[int]float64{}}
	for _, match := range counterLine.FindAllStringSubmatch(metrics, -1) {
		value, _ := strconv.ParseFloat(match[3], 64)
		if position, err := strconv.Atoi(match[2]); err == nil {
			c.accepted[position] += value
		} else if match[1] == "drafts" {
			c.drafts += value
		}
	}
	return c
}

// readCounters returns zeros for a server that has none, or runs without --metrics.
func readCounters(ctx context.Context, server *routermode.Client, preset string) counters {
	target := *server.URL
	target.Path = strings.TrimSuffix(strings.TrimRight(target.Path, "/"), "/v1") + "/metrics"
	query := target.Query()
	maps.Copy(query, url.Values{"model": {preset}, "autoload": {"false"}})
	target.RawQuery = query.Encode()
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return counters{}
	}
	if server.APIKey != "" {
		req.Header.Set("Authorization", "Bearer "+server.APIKey)
	}
	client := http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	resp, err := client.Do(req)
	if err != nil {
		return counters{}
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	return parseCounters(string(text))
}

// since returns the share of the drafts since before that reached each position.
func (c counters) since(before counters) (shares []float64) {
	drafts := c.drafts - before.drafts
	if !(drafts > 0) {
		return nil
	}
	for _, position := range slices.Sorted(maps.Keys(c.accepted)) {
		share := (c.accepted[position] - before.accepted[position]) / drafts
		if !(share >= 0 && share <= 1) {
			return nil // the process restarted
		}
		shares = append(shares, share)
	}
	return shares
}

// sweptPositions takes tokens per step at depths 1, 2 and so on. What a depth
// adds to the one before it is the share of steps that reach its last position.
// Noise may not make that share rise, or fall below zero.
func sweptPositions(tokensPerStep []float64) (shares []float64) {
	previous, ceiling := 1.0, 1.0
	for _, tokens := range tokensPerStep {
		ceiling = min(max(tokens-previous, 0), ceiling)
		shares, previous = append(shares, ceiling), tokens
	}
	return shares
}
