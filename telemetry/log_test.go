package telemetry

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

func TestEventIsOneLineWithItsFigures(t *testing.T) {
	cases := map[string]router.Event{
		`level=WARN msg="fallback: acceptance dropped" model=m pool=fast category=code acceptance=0.06 usual=0.91 ` +
			`threshold=0.53 tokens_per_second=121.3 alternative=plain alternative_tokens_per_second=224.7`: {
			Kind: router.EventFallback, Model: "m", Pool: "fast", Category: profiles.Code, Acceptance: 0.0561, UsualAcceptance: 0.912,
			Threshold: 0.529, TokensPerSecond: 121.27, Alternative: "plain", AlternativeTokensPerSecond: 224.72,
		},
		`level=WARN msg="fallback: acceptance dropped, but there is nothing to fall back to" model="a\nb" pool=fast category=chat acceptance=0`: {
			Kind: router.EventFallback, Model: "a\nb", Pool: "fast",
		},
	}
	for want, event := range cases {
		var out strings.Builder
		logEvent(slog.New(slog.NewTextHandler(&out, nil)), event)
		if _, got, _ := strings.Cut(out.String(), " "); got != want+"\n" {
			t.Errorf("got  %swant %s", got, want)
		}
	}
}
