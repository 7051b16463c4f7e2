package router

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/draftgate/draftgate/internal/estimate"
)

// A Snapshot is what a Router has learned, in a form that can be stored. It
// holds no text and nothing about single requests. Its JSON only ever gains
// fields.
type Snapshot struct{ models []savedModel }

type savedModel struct {
	Name    string               `json:"name"`
	Lengths estimate.Lengths     `json:"lengths"`
	Pools   []estimate.SavedPool `json:"pools"`
}

// Snapshot returns what has been learned.
func (r *Router) Snapshot() Snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	var s Snapshot
	for i := range r.plan.Models {
		m := r.models[r.plan.Models[i].Name]
		saved := savedModel{Name: m.name, Lengths: m.Lengths}
		for _, p := range m.pools {
			saved.Pools = append(saved.Pools, p.save())
		}
		s.models = append(s.models, saved)
	}
	return s
}

func (p *pool) save() estimate.SavedPool {
	saved := p.Save()
	saved.Fingerprint = p.spec.Fingerprint
	for _, m := range p.members {
		saved.Backends = append(saved.Backends, m.Save(m.host.ID))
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
		if saved.Lengths.Output.Weight > m.Lengths.Output.Weight {
			m.Lengths = saved.Lengths
		}
		for _, p := range m.pools {
			for i := range saved.Pools {
				if from := &saved.Pools[i]; from.Name == p.Name && from.Fingerprint == p.spec.Fingerprint && p.restore(from) {
					restored++
				}
			}
		}
		if m.Refresh(); m.Recast {
			r.queue.reconsider = now // Tick can return the grants that this call can't
		}
	}
	return restored
}

func (p *pool) restore(saved *estimate.SavedPool) (changed bool) {
	for _, m := range p.members {
		for i := range saved.Backends {
			if from := &saved.Backends[i]; from.ID == m.host.ID && m.Restore(from) {
				changed = true
			}
		}
	}
	p.model.Refresh()
	return p.Restore(saved) || changed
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
	ok := m.Lengths.Sound()
	for i := range m.Pools {
		ok = ok && m.Pools[i].Sound()
	}
	return ok
}
