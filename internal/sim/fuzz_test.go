package sim

import (
	"regexp"
	"slices"
	"testing"
)

func FuzzTrace(f *testing.F) {
	f.Add(azureHeader + "2023-11-16 18:17:03.9799600,4808,10\n2023-11-16T18:17:05+02:00,30,1\n")
	f.Add(azureHeader + "1/2/2024 6:17:03 PM,\"4,808\",10.0\n\n,,\n# more\n" + azureHeader + "13/2/2024 6:17:04.5 PM,30,1\n")
	f.Add("sep=;\nId;Output tokens;Time;prompt_tokens\n1;10,00;1700000001500;4.808\n2;1;1,5;30\n")
	f.Add(mooncakeLines)
	f.Add(`[{"created": 1700000000, "usage": {"prompt_tokens": 5, "completion_tokens": "2"}}]`)
	namesALine := regexp.MustCompile(`^[1-9]\d*: \PC+$`)
	f.Fuzz(func(t *testing.T, text string) {
		trace, err := parseTrace([]byte(text))
		if err != nil {
			if !namesALine.MatchString(err.Error()) {
				t.Fatalf("%q should name a line, and be safe to print", err)
			}
			return
		}
		if trace.Recording == nil && len(trace.Arrivals) != len(trace.Sizes) || trace.Arrivals[0] != 0 || !slices.IsSorted(trace.Arrivals) {
			t.Fatalf("%d requests arrive at %v", len(trace.Sizes), trace.Arrivals)
		}
		for _, size := range trace.Sizes {
			if min(size.Prompt, size.Output) < 1 || max(size.Prompt, size.Output) > maxTraceTokens {
				t.Fatalf("an impossible size: %+v", size)
			}
		}
	})
}
