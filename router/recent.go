package router

// recentTurns finds the latest maxTurns turns by their prompts' hashes. It is a
// ring because an LRU's linked list would be most of the garbage collector's work.
type recentTurns struct {
	places map[uint64]int32 // in ring
	ring   []hashedTurn
	next   int32
}

type hashedTurn struct {
	hash uint64
	turn *turn
}

func (r *recentTurns) get(hash uint64) (*turn, bool) {
	place, ok := r.places[hash]
	if !ok {
		return nil, false
	}
	return r.ring[place].turn, true
}

func (r *recentTurns) add(hash uint64, t *turn) {
	r.remove(hash)
	if len(r.ring) < maxTurns {
		r.ring = append(r.ring, hashedTurn{})
	} else if oldest := r.ring[r.next]; oldest.turn != nil {
		delete(r.places, oldest.hash)
	}
	r.ring[r.next], r.places[hash] = hashedTurn{hash, t}, r.next
	r.next = (r.next + 1) % maxTurns
}

func (r *recentTurns) remove(hash uint64) {
	if place, ok := r.places[hash]; ok {
		r.ring[place] = hashedTurn{}
		delete(r.places, hash)
	}
}
