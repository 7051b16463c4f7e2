package state

import (
	"encoding/json"
	"maps"
	"testing"
)

func TestANoticeKeepsItsFirstDrainWhereVersion1HasIt(t *testing.T) {
	drains := map[string]string{"x": "http://a", "y": "http://b"}
	n := NewNotice(drains, nil)
	const want = `{"switch":"x","backend":"http://a","more":{"y":"http://b"}}`
	if text, err := json.Marshal(n); err != nil || string(text) != want || !maps.Equal(n.Drains(), drains) {
		t.Errorf("got %s, %v, which asks for %v", text, err, n.Drains())
	}
}
