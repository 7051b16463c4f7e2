package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/draftgate/draftgate/internal/bench"
	"github.com/draftgate/draftgate/internal/textfile/yamldoc"
	"github.com/draftgate/draftgate/profiles"
)

// priorFiles are the benchmark results that a config names.
type priorFiles struct {
	top    priorSource
	byPath map[string][]bench.Measured // nil for a file that was refused
	digest []byte                      // of their text, for Settings.Hash
}

// A priorSource is a "priors" value: a file, and which of its entries to use.
type priorSource struct {
	at            yamldoc.Value
	entries       []bench.Measured
	model, target string // empty for any
}

// readPriors reads a "priors" value. What it leaves out comes from the top
// level's, unless it names another file.
func (l *loader) readPriors(v yamldoc.Value) priorSource {
	s := l.priors.top
	if !v.IsSet() {
		return s
	}
	var model, target yamldoc.Value
	file, picks := v, v.IsMapping()
	if picks {
		f := v.Fields("file", "model", "target")
		file, model, target = f.Get("file"), f.Get("model"), f.Get("target")
	}
	if path := l.path(file); path != "" {
		s = priorSource{entries: l.readPriorFile(file, path)}
	} else if picks && len(l.priors.byPath) == 0 {
		file.Errorf("missing; name a result of 'draftgate bench', here or in the top level's priors")
	}
	s.at = v
	if picks && s.entries != nil {
		s.model = model.Choice("model", s.model, distinct(s.entries, modelOf)...)
		s.target = target.Choice("target", s.target, distinct(s.entries, targetOf)...)
	}
	return s
}

func (l *loader) readPriorFile(v yamldoc.Value, path string) []bench.Measured {
	if entries, seen := l.priors.byPath[path]; seen {
		return entries
	}
	if l.priors.byPath == nil {
		l.priors.byPath = map[string][]bench.Measured{}
	}
	l.priors.byPath[path] = nil
	text, ok := l.readNamed(v, path)
	if !ok {
		return nil
	}
	sum := sha256.Sum256(text)
	l.priors.digest = append(l.priors.digest, sum[:]...)
	result, err := bench.Parse(path, text)
	if err != nil {
		v.Errorf("%v", err)
		return nil
	}
	entries := slices.DeleteFunc(result.Priors(), func(m bench.Measured) bool { return m.Depth == profiles.UnknownDepth })
	switch {
	case len(entries) == 0:
		v.Errorf("%s has no figures of a known draft depth; measure llama-server itself, or pin a gateway's pool with MODEL@POOL", v)
		return nil
	case result.Simulated:
		v.Warnf("%s holds simulated figures", v)
	case result.Stopped != "":
		v.Warnf("%s is a partial result", v)
	}
	l.priors.byPath[path] = entries
	return entries
}

// readPoolPriors replaces the priors of a pool's profile with a result's.
func (l *loader) readPoolPriors(f yamldoc.Mapping, model string, p *Pool) {
	own := f.Get("priors")
	s := l.readPriors(own)
	if s.entries == nil {
		return
	}
	found := slices.DeleteFunc(slices.Clone(s.entries), func(m bench.Measured) bool {
		return s.model != "" && m.Model != s.model || s.target != "" && m.Target != s.target ||
			p.Depth != profiles.UnknownDepth && m.Depth != p.Depth
	})
	found, _ = prefer(found, func(m bench.Measured) bool { return m.Model == model })
	found, named := prefer(found, func(m bench.Measured) bool { return p.measuredAs(m.Target) })
	models, targets := distinct(found, modelOf), distinct(found, targetOf)
	depths := distinct(found, func(m bench.Measured) string { return fmt.Sprint(m.Depth) })

	// The top level's file need not cover every pool.
	complain := s.at.Warnf
	if own.IsSet() {
		complain = s.at.Errorf
	}
	switch {
	case len(found) == 0:
		complain("no entry fits pool %q; measure it, or check its draft_depth and the model and target chosen here", p.Name)
	case len(depths) > 1 || p.Depth == profiles.UnknownDepth && !named && !own.IsSet():
		complain("pool %q has no depth to find its entry by; set its draft_depth, such as %s", p.Name, cmp.Or(depths...))
	case len(models) > 1:
		s.at.Errorf("several models fit pool %q; write {file: FILE, model: NAME} with one of %s", p.Name, quoteAll(models))
	case len(targets) > 1 && !named:
		s.at.Errorf("several targets fit pool %q; add target: NAME beside file: FILE, with one of %s", p.Name, quoteAll(targets))
	default:
		p.Prior = found[0].Prior
	}
}

// measuredAs reports whether a target's label stands for this pool: its name,
// preset or pin, or the address of one of its backends.
func (p *Pool) measuredAs(label string) bool {
	return label == p.Name || label == p.Preset || strings.HasSuffix(label, "@"+p.Name) ||
		slices.ContainsFunc(p.Backends, func(b Backend) bool { return strings.HasSuffix(b.URL, "://"+label) })
}

// prefer returns the entries that pass the test, or all of them if none does.
func prefer(entries []bench.Measured, test func(bench.Measured) bool) (kept []bench.Measured, passed bool) {
	if !slices.ContainsFunc(entries, test) {
		return entries, false
	}
	return slices.DeleteFunc(entries, func(m bench.Measured) bool { return !test(m) }), true
}

func modelOf(m bench.Measured) string  { return m.Model }
func targetOf(m bench.Measured) string { return m.Target }

func distinct(entries []bench.Measured, key func(bench.Measured) string) (keys []string) {
	for _, m := range entries {
		if !slices.Contains(keys, key(m)) {
			keys = append(keys, key(m))
		}
	}
	return keys
}

func quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = yamldoc.Quote(name)
	}
	return strings.Join(quoted, ", ")
}
