package profiles

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestStepArithmetic(t *testing.T) {
	tests := []struct {
		name      string
		got, want float64
	}{
		{"no draft", TokensPerStep(0.9, 0), 1},
		{"depth 3", TokensPerStep(0.5, 3), 1.875},
		{"all accepted", TokensPerStep(1, 3), 4},
		{"inverse without a draft", TokenAcceptance(2, 0), 0},
		{"inverse under one token", TokenAcceptance(0.5, 2), 0},
		{"inverse past the depth", TokenAcceptance(9, 2), 1},
		{"reported at depth 1", ReportedAcceptance(0.5, 1), 0.5},
		{"reported at depth 2", ReportedAcceptance(0.5, 2), 0.375},
		{"reported without a draft", ReportedAcceptance(0.5, 0), 0},
		{"break-even with a baseline", BreakEven(1, 1.25, 0, 1), 0.25},
		{"break-even of two drafts", BreakEven(2, 1.75, 1, 1.5), 0.5},
		{"never loses", BreakEven(3, 1, 1, 1), 0},
		{"never wins", BreakEven(2, 4, 1, 1), 1},
	}
	for _, tt := range tests {
		if !(math.Abs(tt.got-tt.want) < 1e-6) {
			t.Errorf("%s: got %v, want %v", tt.name, tt.got, tt.want)
		}
	}
}

func TestTokenAcceptanceInvertsTokensPerStep(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		a, depth := random.Float64(), 1+random.IntN(64)
		if got := TokenAcceptance(TokensPerStep(a, depth), depth); !(math.Abs(got-a) < 1e-5) {
			t.Fatalf("depth %d: got %v, want %v", depth, got, a)
		}
	}
}

func TestCategoryText(t *testing.T) {
	for i, name := range CategoryNames() {
		var c Category
		if err := c.UnmarshalText([]byte(strings.ToUpper(name))); err != nil || int(c) != i || c.String() != name {
			t.Errorf("%s: got %v, %v", name, c, err)
		}
	}
	if _, err := ParseCategory("poetry"); err == nil || !strings.Contains(err.Error(), "creative") {
		t.Errorf("the error should list the categories: %v", err)
	}
}
