package keys

import (
	"testing"
	"time"
)

var start = time.Unix(1e9, 0)

func ringOf(t *testing.T, key Key) (*Ring, *Client) {
	t.Helper()
	key.Name, key.Key = "team", "secret"
	r := NewRing()
	r.Set(start, []Key{{Name: "other", Key: "another"}, key})
	client, ok := r.Authenticate("", "secret")
	if !ok || client.Name != "team" {
		t.Fatalf("authenticated as %+v", client)
	}
	return r, client
}

func TestAuthenticate(t *testing.T) {
	if client, ok := NewRing().Authenticate(""); !ok || !client.May("any") {
		t.Error("a ring without keys refused a client")
	}
	r, client := ringOf(t, Key{Models: []string{"a"}})
	for _, secret := range []string{"", "secre", "secret ", "SECRET"} {
		if _, ok := r.Authenticate(secret); ok {
			t.Errorf("%q was admitted", secret)
		}
	}
	if !client.May("a") || client.May("b") {
		t.Error("want model a alone")
	}
}

func TestRequestLimitRefillsEvenly(t *testing.T) {
	r, client := ringOf(t, Key{RequestsPerMinute: 2})
	client.Admit(start, 0)
	if got, want := client.Admit(start, 0), (Ruling{Requests: Quota{2, 0, time.Minute}}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	r.Set(start, []Key{{Name: "team", Key: "rotated", RequestsPerMinute: 2}})
	client, _ = r.Authenticate("rotated")
	if got := client.Admit(start, 0); got.Spent != "requests" || got.RetryAfter != 30*time.Second {
		t.Errorf("after a reload: %+v", got)
	}
	if got := client.Admit(start.Add(30*time.Second), 0); got.Spent != "" {
		t.Errorf("after the wait: %+v", got)
	}
	if got, want := r.Usage()[0], (Usage{Name: "team", Requests: 3, Limited: 1}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestTokenLimitFollowsWhatWasUsed(t *testing.T) {
	_, client := ringOf(t, Key{TokensPerMinute: 600})
	if got := client.Admit(start, 5000); got.Spent != "" {
		t.Fatalf("a prompt above the limit could never pass: %+v", got)
	}
	client.Settle(start, 5000, 0, 0)
	if got := client.Admit(start, 100); got.Tokens.Remaining != 500 {
		t.Errorf("after a refund: %+v", got)
	}
	client.Settle(start, 100, 200, 1000)
	if got := client.Admit(start, 300); got.Spent != "tokens" || got.RetryAfter != 90*time.Second {
		t.Errorf("in debt: %+v", got)
	}
}

func TestReplicasShareALimit(t *testing.T) {
	key := Key{RequestsPerMinute: 3}
	a, atA := ringOf(t, key)
	b, atB := ringOf(t, key)
	atA.Admit(start, 0)
	atA.Admit(start, 0)
	b.Hear(start, a.Spent())
	if a.Spent() != nil || b.Spent() != nil {
		t.Error("the same spending would be told twice")
	}
	if got := atB.Admit(start, 0); got.Spent != "" || got.Requests.Remaining != 0 {
		t.Errorf("on the other replica: %+v", got)
	}
	late, atLate := ringOf(t, key)
	late.Adopt(start, b.Levels(start))
	late.Adopt(start, a.Levels(start))
	if got := atLate.Admit(start, 0); got.RetryAfter != 20*time.Second {
		t.Errorf("on a replica that joined: %+v", got)
	}
}
