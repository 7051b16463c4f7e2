// Package plan says which mix of profiles a fleet should run, and decides when
// a backend should switch. It reads no clock and does no I/O, so the gateway and
// the simulator run the same code.
package plan

import (
	"math"
	"slices"

	"github.com/draftgate/draftgate/profiles"
)

// A Profile is what one way to run the model costs. Times are in seconds.
type Profile struct {
	Name      string
	Depth     int // or profiles.UnknownDepth
	Drafter   string
	Irregular bool // its depth doesn't predict another
	Slots     int

	Step, Slope   float64 // for a lone request, and added by each further one
	PrefillRate   float64 // zero leaves prompts out
	TokensPerStep [profiles.NumCategories]float64

	// Predicted is set if its step time comes from other profiles'.
	Predicted bool
}

// A Class is the requests of one category. Its token counts are means.
type Class struct {
	Category profiles.Category `json:"category"`
	Share    float64           `json:"share"`
	Prompt   float64           `json:"prompt_tokens"` // those that no cache holds
	Cached   float64           `json:"cached_tokens"`
	Output   float64           `json:"output_tokens"`
}

// A Model predicts the mean latency of any mix of its profiles.
type Model struct {
	Profiles []Profile
	Traffic  []Class
	Rate     float64 // requests a second
}

// A Mix counts the backends that run each of a Model's profiles.
type Mix []int

func (m Mix) total() int {
	total := 0
	for _, n := range m {
		total += n
	}
	return total
}

// moved returns the mix after n backends have changed profile.
func (m Mix) moved(from, to, n int) Mix {
	next := slices.Clone(m)
	next[from] -= n
	next[to] += n
	return next
}

const (
	// queueing scales the wait of a queue with exponential service times. Replies
	// vary less than that, and the router takes short ones first.
	queueing = 0.5
	// Past this load the wait grows along a line. A true queue would grow without
	// end, and overloaded mixes couldn't be ranked.
	overload = 0.95
)

// work returns the seconds that a class takes of a backend that runs so many
// requests at once. They share its steps, but not its prefill.
func (p *Profile) work(c *Class, together float64) float64 {
	steps := max(c.Output-1, 1) / max(p.TokensPerStep[c.Category], 1)
	seconds := steps * (p.Step + p.Slope*(together-1)) / together
	if p.PrefillRate > 0 {
		seconds += c.Prompt / p.PrefillRate
	}
	return seconds
}

// meanWork is work over all the traffic.
func (m *Model) meanWork(p *Profile, together float64) float64 {
	seconds := 0.0
	for i := range m.Traffic {
		seconds += m.Traffic[i].Share * p.work(&m.Traffic[i], together)
	}
	return seconds
}

// Latency predicts a mix's mean latency in seconds. The number of requests in
// the fleet is a birth-death chain: each further one takes the slot where it
// adds the most, and when all are taken it waits.
func (m *Model) Latency(mix Mix) float64 {
	rates := m.throughputs(mix)
	if len(rates) == 0 {
		return math.Inf(1)
	}
	if m.Rate <= 0 {
		return 1 / rates[0]
	}
	capacity := rates[len(rates)-1]
	rate := min(m.Rate, overload*capacity)

	// The weights are odds against an empty fleet, rescaled before they overflow.
	weight, total, running := 1.0, 1.0, 0.0
	for i, served := range rates {
		weight *= rate / served
		total += weight
		running += weight * float64(i+1)
		if total > 1e100 {
			weight, running, total = weight/total, running/total, 1
		}
	}
	load := rate / capacity
	full := weight * load / (1 - load)
	running += full * float64(len(rates))
	waiting := queueing * full / (1 - load)
	latency := (running + waiting) / (total + full) / rate
	return latency * (1 + (m.Rate/capacity-load)/(1-overload))
}

// Capacity predicts the most requests a second that a mix can serve.
func (m *Model) Capacity(mix Mix) float64 {
	rates := m.throughputs(mix)
	if len(rates) == 0 {
		return 0
	}
	return rates[len(rates)-1]
}

// throughputs returns the requests a second that a mix completes while it runs
// one request, two, and so on until its slots are full.
func (m *Model) throughputs(mix Mix) []float64 {
	type pool struct {
		fixed, shared float64 // its mean work at j requests is fixed + shared/j
		backends      int
		slots, taken  int
	}
	var pools []pool
	for i, n := range mix {
		if p := &m.Profiles[i]; n > 0 {
			alone := m.meanWork(p, 1)
			shared := 2 * (alone - m.meanWork(p, 2))
			pools = append(pools, pool{fixed: alone - shared, shared: shared, backends: n, slots: n * max(p.Slots, 1)})
		}
	}
	var rates []float64
	for sum := 0.0; ; {
		var best *pool
		most := 0.0
		for i := range pools {
			p := &pools[i]
			j := float64(p.taken / p.backends)
			adds := (j + 1) / (p.fixed*(j+1) + p.shared)
			if j > 0 {
				adds -= j / (p.fixed*j + p.shared)
			}
			if p.taken < p.slots && adds > most {
				best, most = p, adds
			}
		}
		if best == nil {
			break
		}
		best.taken++
		sum += most
		rates = append(rates, sum)
	}
	if len(pools) < 2 || len(rates) < 2 {
		return rates
	}

	// So far any request took any slot. In an idle fleet each gets the profile that
	// suits it, and in a full one some do: the more slots, the more choice.
	last := len(rates) - 1
	choice := 1 - math.Pow(float64(len(rates)), -0.25)
	idle := 1 / m.idleLatency(mix) / rates[0]
	full := 1 + choice*max(m.sortedCapacity(mix)/rates[last]-1, 0)
	for i := range rates {
		rates[i] *= idle + (full-idle)*math.Sqrt(float64(i)/float64(last))
	}
	return rates
}

func (m *Model) idleLatency(mix Mix) float64 {
	latency := 0.0
	for i := range m.Traffic {
		least := math.Inf(1)
		for j, n := range mix {
			if n > 0 {
				least = min(least, m.Profiles[j].work(&m.Traffic[i], 1))
			}
		}
		latency += m.Traffic[i].Share * least
	}
	return latency
}

// sortedCapacity returns what a mix could serve if each class went where it has
// a comparative advantage. At any prices for the profiles' time, the fleet's
// worth over a request's least cost bounds that from above, and the bound is
// tight at the prices that load all profiles alike.
func (m *Model) sortedCapacity(mix Mix) float64 {
	const rounds = 60
	type pool struct {
		work                    []float64
		backends, price, demand float64
	}
	var pools []pool
	for i, n := range mix {
		if p := &m.Profiles[i]; n > 0 {
			slots := float64(max(p.Slots, 1))
			work := make([]float64, len(m.Traffic))
			for c := range work {
				work[c] = m.Traffic[c].Share * p.work(&m.Traffic[c], slots)
			}
			pools = append(pools, pool{work: work, backends: float64(n), price: 1 / m.meanWork(p, slots)})
		}
	}
	bound, step := math.Inf(1), 0.15
	for range rounds {
		worth, cost := 0.0, 0.0
		for c := range m.Traffic {
			cheapest := &pools[0]
			for i := range pools {
				if p := &pools[i]; p.price*p.work[c] < cheapest.price*cheapest.work[c] {
					cheapest = p
				}
			}
			cheapest.demand += cheapest.work[c]
			cost += cheapest.price * cheapest.work[c]
		}
		for _, p := range pools {
			worth += p.price * p.backends
		}
		bound = min(bound, worth/cost)
		for i := range pools {
			p := &pools[i]
			p.price *= 1 + step*min(p.demand*worth/cost/p.backends-1, 1)
			p.demand = 0
		}
		step *= 0.92
	}
	return bound
}

// limits are the fewest and the most backends that each profile may have.
type limits struct{ least, most Mix }

func unlimited(profiles, backends int) limits {
	return limits{make(Mix, profiles), slices.Repeat(Mix{backends}, profiles)}
}

// improve returns the best mix that it finds from a start, by moving backends
// between two profiles at a time: many at first, then fewer.
func (m *Model) improve(mix Mix, within limits) Mix {
	least := m.Latency(mix)
	for stride := mix.total(); stride > 0; {
		var best Mix
		for from := range mix {
			for to := range mix {
				n := min(stride, mix[from]-within.least[from], within.most[to]-mix[to])
				if from == to || n <= 0 {
					continue
				}
				next := mix.moved(from, to, n)
				if latency := m.Latency(next); latency < least*(1-1e-6) {
					best, least = next, latency
				}
			}
		}
		if best == nil {
			stride /= 2
		} else {
			mix = best
		}
	}
	return mix
}
