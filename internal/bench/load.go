package bench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/draftgate/draftgate/internal/textfile"
	"github.com/draftgate/draftgate/profiles"
)

// Load reads a result, or a bare list of entries as others publish them.
func Load(path string) (*Result, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Parse is Load for a file that is already in memory. Name labels the messages.
func Parse(name string, text []byte) (*Result, error) {
	const fix = "name a file that 'draftgate bench --output' wrote"
	text, err := textfile.Decode(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	r := new(Result)
	switch start := bytes.TrimSpace(text); {
	case len(start) == 0:
		return nil, fmt.Errorf("%s: the file is empty; %s", name, fix)
	case start[0] == '[':
		err = json.Unmarshal(text, &r.Entries)
	default:
		// A newer format's values would be reported as mistakes.
		var header struct{ Version int }
		if json.Unmarshal(text, &header) == nil && header.Version > FormatVersion {
			return nil, fmt.Errorf("%s: format version %d is newer than this build reads; upgrade draftgate", name, header.Version)
		}
		err = json.Unmarshal(text, r)
	}
	line := func(offset int64) int { return 1 + bytes.Count(text[:min(int(offset), len(text)-1)], []byte("\n")) }
	if broken, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("%s:%d: not valid JSON: %w; %s", name, line(broken.Offset), err, fix)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return nil, fmt.Errorf("%s:%d: unexpected %s at %q, which needs %s; %s", name, line(wrong.Offset), wrong.Value, "."+wrong.Field, Spelling(wrong.Type), fix)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; %s", name, err, fix)
	}
	if !slices.ContainsFunc(r.Entries, func(e Entry) bool { return len(e.Rows) > 0 }) {
		return nil, fmt.Errorf("%s: no figures by category; %s", name, fix)
	}
	return r, nil
}

// Spelling says how JSON writes a value of a type, for a message.
func Spelling(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Int:
		return "a whole number, with no quotes or point"
	case reflect.Float64:
		return "a number, with no quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Struct:
		return "an object"
	default:
		return "text in quotes"
	}
}

// A Measured is what a result says of one target at one depth.
type Measured struct {
	Model     string
	Target    string // its label, or in a published file, its "toolbox"
	Depth     int    // or profiles.UnknownDepth
	Drafter   string // as in profiles.Profile; empty unless tune measured it
	Irregular bool
	Prior     profiles.Prior
	Simulated bool
}

// Priors returns what each target was measured at, in the result's order. It
// leaves out those whose steps couldn't be counted.
func (r *Result) Priors() (all []Measured) {
	var keys []Measured
	groups := map[Measured][]Entry{}
	for _, e := range r.Entries {
		if e.ClientTimed || e.totals().runs == 0 || e.Overlap > profiles.MaxSlots {
			continue
		}
		key := Measured{Model: e.Model, Target: e.Target, Depth: e.Depth(), Drafter: e.Drafter, Irregular: e.Irregular, Simulated: e.Simulated}
		if groups[key] == nil {
			keys = append(keys, key)
		}
		groups[key] = append(groups[key], e)
	}
	for _, m := range keys {
		m.Prior = priorOf(groups[m])
		if r.Settings.WarmCache {
			m.Prior.PrefillRate = 0 // too few tokens were uncached to tell
		}
		all = append(all, m)
	}
	return all
}

// Depth returns the draft depth that the mode names, or profiles.UnknownDepth.
func (e *Entry) Depth() int {
	mode := strings.TrimSpace(e.Mode)
	if strings.EqualFold(mode, "baseline") {
		return 0
	}
	depth, err := strconv.Atoi(mode[strings.LastIndexByte(mode, '-')+1:])
	if err != nil || depth > profiles.MaxDepth {
		return profiles.UnknownDepth
	}
	return depth
}

func (e *Entry) totals() (t totals) {
	for _, row := range e.Rows {
		t.add(row.totals())
	}
	return t
}

func priorOf(entries []Entry) profiles.Prior {
	var (
		all        totals
		byCategory [profiles.NumCategories]totals
	)
	for _, e := range entries {
		for _, row := range e.Rows {
			t := row.totals()
			all.add(t)
			// The shortest replies only time a prompt, and say nothing of its category's drafts.
			if category, ok := categoryOf(row.Name); ok && t.predictedN > minMaxTokens*t.runs {
				byCategory[category].add(t)
			}
		}
	}
	prior := profiles.Prior{TokensPerStep: all.summary().TokensPerStep, Acceptance: all.summary().Acceptance}
	for category, t := range byCategory {
		prior.ByCategory[category] = t.summary().TokensPerStep
	}
	prior.StepTime, prior.StepSlope = stepCurve(entries)
	prior.PrefillRate = prefillRate(entries)
	return prior
}

// stepCurve fits a line to step time against load, at the shortest prompts.
func stepCurve(entries []Entry) (alone, slope time.Duration) {
	shortest := slices.MinFunc(entries, func(a, b Entry) int { return a.PromptTokens - b.PromptTokens }).PromptTokens
	entries = slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return e.PromptTokens != shortest })
	point := func(e Entry) (others, step float64) {
		return max(e.Overlap-1, 0), float64(e.totals().summary().StepTime)
	}
	// The line goes through the lightest load, where most requests are served.
	x0, y0 := point(slices.MinFunc(entries, func(a, b Entry) int { return a.Concurrency - b.Concurrency }))
	var xy, xx float64
	for _, e := range entries {
		// A server that queued the extra requests shows nothing about its slope.
		if x, y := point(e); x-x0 >= 0.25 {
			xy, xx = xy+(x-x0)*(y-y0), xx+(x-x0)*(x-x0)
		}
	}
	// At worst, requests share nothing and take turns.
	rise := min(max(ratio(xy, xx), 0), y0/(1+x0))
	return time.Duration(y0 - rise*x0), time.Duration(rise)
}

// prefillRate uses the longest prompts at the lightest load. A short prompt's
// time is mostly a fixed cost, which would overstate that of a long one.
func prefillRate(entries []Entry) float64 {
	lightest := slices.MinFunc(entries, func(a, b Entry) int { return a.Concurrency - b.Concurrency }).Concurrency
	var rows []totals
	longest := 0
	for _, e := range entries {
		for _, row := range e.Rows {
			if t := row.totals(); t.runs > 0 && e.Concurrency == lightest {
				rows, longest = append(rows, t), max(longest, t.promptN/t.runs)
			}
		}
	}
	var long totals
	for _, t := range rows {
		if 2*t.promptN/t.runs >= longest {
			long.add(t)
		}
	}
	return long.summary().PrefillRate
}
