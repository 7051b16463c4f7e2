package router

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/draftgate/draftgate/profiles"
)

// A Snapshot is what a Router has learned, in a form that can be stored. It
// holds no text and nothing about single requests. Its JSON only ever gains
// fields.
type Snapshot struct{ models []savedModel }

type savedModel struct {
	Name    string      `json:"name"`
	Lengths lengths     `json:"lengths"`
	Pools   []savedPool `json:"pools"`
}

type savedPool struct {
	Name        string                          `json:"name"`
	Fingerprint string                          `json:"fingerprint"`
	Pace        pace                            `json:"pace"`
	Overall     tally                           `json:"overall"`
	Variants    variants                        `json:"variants"`
	Cells       map[profiles.Category]savedCell `json:"categories"`
	Members     []savedMember                   `json:"backends"`
}

type savedCell struct {
	Recent   tally    `json:"recent"`
	Usual    mean     `json:"usual"`
	Drafter  mean     `json:"drafter"`
	Variants variants `json:"variants"`
	Low      bool     `json:"low,omitempty"`
	Fallen   bool     `json:"fallen,omitempty"`
	Replies  int64    `json:"replies"`
	Drafted  int64    `json:"drafted"`
	Accepted int64    `json:"accepted"`
	Work     Work     `json:"work,omitzero"`
}

type savedMember struct {
	ID     string   `json:"id"`
	Pace   pace     `json:"pace"`
	Hits   [12]mean `json:"cache_hits"`
	Depth  uint8    `json:"depth,omitempty"`
	Bare   int      `json:"bare,omitempty"`
	Sparse bool     `json:"sparse,omitempty"`
	Low    bool     `json:"low,omitempty"`
	Recent tally    `json:"recent"`
}

// Snapshot returns what has been learned.
func (r *Router) Snapshot() Snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	var s Snapshot
	for i := range r.plan.Models {
		m := r.models[r.plan.Models[i].Name]
		saved := savedModel{Name: m.name, Lengths: m.lengths}
		for _, p := range m.pools {
			saved.Pools = append(saved.Pools, p.save())
		}
		s.models = append(s.models, saved)
	}
	return s
}

func (p *pool) save() savedPool {
	saved := savedPool{
		Name: p.Name, Fingerprint: p.Fingerprint, Pace: p.pace, Overall: p.overall, Variants: p.variants,
		Cells: map[profiles.Category]savedCell{},
	}
	for i := range p.cells {
		if c := &p.cells[i]; c.replies > 0 {
			saved.Cells[profiles.Category(i)] = savedCell{
				Recent: c.recent, Usual: c.health.usual, Drafter: p.drafter[i], Variants: c.variants,
				Low: c.health.low, Fallen: c.health.fallen, Replies: c.replies, Drafted: c.drafted, Accepted: c.accepted, Work: c.work,
			}
		}
	}
	for _, m := range p.members {
		saved.Members = append(saved.Members, savedMember{
			ID: m.host.ID, Pace: m.pace, Hits: m.cache.hits, Depth: uint8(m.drafts.deepest()), Bare: m.drafts.bare,
			Sparse: m.drafts.sparse, Low: m.health.low, Recent: m.health.recent,
		})
	}
	return saved
}

// Restore takes from a Snapshot whatever rests on more replies than this Router
// has seen itself, for the pools of the present plan whose Fingerprint is the
// same. It returns the number of pools that it changed.
func (r *Router) Restore(now time.Time, s Snapshot) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	restored := 0
	for i := range s.models {
		saved := &s.models[i]
		m := r.models[saved.Name]
		if m == nil {
			continue
		}
		if saved.Lengths.Output.Weight > m.lengths.Output.Weight {
			m.lengths = saved.Lengths
		}
		for _, p := range m.pools {
			for i := range saved.Pools {
				if from := &saved.Pools[i]; from.Name == p.Name && from.Fingerprint == p.Fingerprint && p.restore(now, from) {
					restored++
				}
			}
		}
		if m.refresh(); m.recast {
			r.queue.reconsider = now // Tick can return the grants that this call can't
		}
		for _, p := range m.pools {
			for i := range p.cells {
				// The threshold may have changed since, so the verdict is made again.
				if h := &p.cells[i].health; h.fallen && r.plan.FallbackBelow > 0 && p.role != profiles.Speed {
					h.fallen = false
				}
			}
		}
	}
	return restored
}

func (p *pool) restore(now time.Time, saved *savedPool) bool {
	changed := false
	for category, from := range saved.Cells {
		c := &p.cells[category]
		if from.Replies <= c.replies {
			continue
		}
		changed = true
		*c = cell{
			recent: from.Recent, variants: from.Variants, probes: probeState{last: now},
			health:  cellHealth{usual: from.Usual, low: from.Low, fallen: from.Fallen && from.Low},
			replies: from.Replies, drafted: from.Drafted, accepted: from.Accepted, work: from.Work,
		}
		if from.Drafter.Weight > p.drafter[category].Weight {
			p.drafter[category] = from.Drafter
		}
	}
	if !changed {
		return false
	}
	if saved.Pace.Step.Weight > p.pace.Step.Weight {
		p.pace, p.overall, p.variants = saved.Pace, saved.Overall, saved.Variants
	}
	for _, m := range p.members {
		for i := range saved.Members {
			if from := &saved.Members[i]; from.ID == m.host.ID && from.Pace.Step.Weight > m.pace.Step.Weight {
				m.pace, m.cache.hits, m.probes = from.Pace, from.Hits, probeState{last: now}
				m.drafts = draftHistory{depths: [16]uint8{from.Depth}, next: 1, bare: from.Bare, sparse: from.Sparse}
				m.health = memberHealth{low: from.Low, recent: from.Recent}
			}
		}
	}
	return true
}

// MarshalJSON implements json.Marshaler.
func (s Snapshot) MarshalJSON() ([]byte, error) { return json.Marshal(s.models) }

// UnmarshalJSON implements json.Unmarshaler. It refuses impossible figures, so
// that a damaged file can't put a NaN into a prediction.
func (s *Snapshot) UnmarshalJSON(data []byte) error {
	var models []savedModel
	if err := json.Unmarshal(data, &models); err != nil {
		return err
	}
	for i := range models {
		if !models[i].sound() {
			return errors.New("the snapshot holds impossible figures")
		}
	}
	s.models = models
	return nil
}

func (m *savedModel) sound() bool {
	l := &m.Lengths
	ok := positive(l.Output, l.Tokenizer) && positive(l.ByCategory[:]...) && positive(l.BySize[:]...)
	ok = ok && positive(l.Continued[:]...) && within(l.Template.Sum, l.Template.Weight)
	for i := range m.Pools {
		p := &m.Pools[i]
		ok = ok && p.Pace.sound() && p.Overall.sound() && p.Variants.sound()
		for _, c := range p.Cells {
			ok = ok && c.Recent.sound() && c.Variants.sound() && fractions(c.Usual, c.Drafter)
		}
		for i := range p.Members {
			b := &p.Members[i]
			ok = ok && b.Pace.sound() && b.Recent.sound() && fractions(b.Hits[:]...)
		}
	}
	return ok
}

func (p *pace) sound() bool { return p.Step.sound() && p.Prefill.sound() && positive(p.Level) }

func (l *line) sound() bool {
	return within(l.Weight, l.X, l.Y, l.XX, l.XY) && (l.Weight == 0 || l.X >= l.Weight*0.99 && l.Y > 0)
}

func (t *tally) sound() bool {
	return within(t.Weight, t.Steps, t.A, t.Drafted, t.Accepted) && (t.Weight == 0 || t.Steps > 0)
}

func (v *variants) sound() bool { return positive(v.All) && positive(v.Each[:]...) }

func positive(means ...mean) bool {
	for _, m := range means {
		if !within(m.Sum, m.Weight) || m.Weight > 1e-9 && m.Sum == 0 {
			return false
		}
	}
	return true
}

func fractions(means ...mean) bool {
	for _, m := range means {
		if !within(m.Sum, m.Weight) || m.Sum > m.Weight*1.01 {
			return false
		}
	}
	return true
}

// within reports whether values are neither negative nor beyond any real use.
func within(values ...float64) bool {
	for _, v := range values {
		if v < 0 || v > 1e30 {
			return false
		}
	}
	return true
}
