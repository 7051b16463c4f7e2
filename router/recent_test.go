package router

import "testing"

func TestRecentTurnsKeepsTheLatest(t *testing.T) {
	r := newConversations().turns
	for hash := range uint64(maxTurns - 1) {
		r.add(hash, &turn{})
	}
	again := &turn{}
	r.add(1, again)
	r.remove(2)
	for hash := range uint64(4) { // over the places of 0 to 3
		r.add(maxTurns+hash, &turn{})
	}
	for hash, want := range map[uint64]bool{0: false, 1: true, 2: false, 3: false, 4: true, maxTurns + 3: true} {
		if _, ok := r.get(hash); ok != want {
			t.Errorf("hash %d: found is %t, want %t", hash, ok, want)
		}
	}
	if got, _ := r.get(1); got != again {
		t.Error("a prompt that came again has its earlier turn")
	}
	if len(r.ring) != maxTurns || len(r.places) != maxTurns {
		t.Errorf("%d turns in %d places, want %d", len(r.places), len(r.ring), maxTurns)
	}
}
