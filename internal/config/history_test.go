package config

import (
	"path/filepath"
	"testing"
	"time"
)

func TestHistory(t *testing.T) {
	const day = 24 * time.Hour
	dir, err := filepath.Abs("history")
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]History{
		"":                           {Keep: 30 * day, MaxFileSize: 64 << 20, MaxSize: 10 << 30},
		"true":                       {Enabled: true, Keep: 30 * day, MaxFileSize: 64 << 20, MaxSize: 10 << 30},
		"Off":                        {Disabled: true, Keep: 30 * day, MaxFileSize: 64 << 20, MaxSize: 10 << 30},
		"{dir: history, keep: 720h}": {Enabled: true, Dir: dir, Keep: 30 * day, MaxFileSize: 64 << 20, MaxSize: 10 << 30},
		"{keep: 7 days}":             {Enabled: true, Keep: 7 * day, MaxFileSize: 64 << 20, MaxSize: 10 << 30},
		"{keep: 4 weeks}":            {Enabled: true, Keep: 28 * day, MaxFileSize: 64 << 20, MaxSize: 10 << 30},
		"{keep: 1d12h}":              {Enabled: true, Keep: 36 * time.Hour, MaxFileSize: 64 << 20, MaxSize: 10 << 30},
		"{keep: 0, max_size: 10MB}":  {Enabled: true, MaxFileSize: 1e6, MaxSize: 1e7},
		"{max_file_size: 4kB}":       {Enabled: true, Keep: 30 * day, MaxFileSize: 4000, MaxSize: 10 << 30},
	} {
		if got := mustParse(t, minimal+"history: "+text).History; got != want {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
	}
}

func TestExperiment(t *testing.T) {
	for text, want := range map[string]Experiment{
		"":                                  {},
		"{against: least-connections}":      {"least-connections", 0.2, 0},
		"{against: least_conn, share: 50%}": {"least-connections", 0.5, 0},
		"{against: Fast, share: 0.95, block: 1s}": {"fast", 0.95, time.Second},
		"{against: speed, share: 0.05}":           {"speed", 0.05, 0},
		"{against: fast}\nstate: {redis: cache}":  {"fast", 0.2, 10 * time.Minute},
	} {
		s := mustParse(t, minimal+"history: true\nexperiment: "+text)
		if s.Experiment != want || len(s.Warnings) > 0 {
			t.Errorf("%s: got %+v and the warnings %q, want %+v", text, s.Experiment, s.Warnings, want)
		}
	}
}
