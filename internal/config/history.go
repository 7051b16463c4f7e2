package config

import (
	"slices"
	"strings"
	"time"

	"github.com/draftgate/draftgate/internal/experiment"
	"github.com/draftgate/draftgate/internal/textfile/yamldoc"
	"github.com/draftgate/draftgate/router"
)

const (
	// sharedBlock is the default length of an experiment's blocks among replicas. They must be
	// on the same side at all times, so each can't follow its own latency.
	sharedBlock = 10 * time.Minute
	// leastShare bounds an experiment's share from both ends. A round is one block over the
	// smaller share, so with less the rounds would be too rare to compare.
	leastShare = 0.05
)

func defaultHistory() History {
	return History{Keep: 720 * time.Hour, MaxFileSize: 64 << 20, MaxSize: 10 << 30}
}

func (l *loader) readHistory(v yamldoc.Value) {
	h := &l.History
	if !v.IsMapping() {
		if v.Text() == "" {
			return
		}
		if _, ok := yamldoc.Match(v.Text(), []string{"true", "yes", "on", "1", "false", "no", "off", "0"}); !ok {
			v.Errorf(`%s is not valid; write true, false, or a mapping such as {dir: history}`, v)
			return
		}
		h.Enabled = v.Bool(false)
		h.Disabled = !h.Enabled
		return
	}
	f := v.Fields("dir", "keep", "max_file_size", "max_size")
	h.Enabled, h.Dir = true, l.path(f.Get("dir"))
	readKeep(f.Get("keep"), &h.Keep)
	readSize(f.Get("max_size"), &h.MaxSize)
	// Files are deleted whole, so each must be a small part of the whole.
	h.MaxFileSize = min(h.MaxFileSize, h.MaxSize/10)
	if readSize(f.Get("max_file_size"), &h.MaxFileSize); h.MaxFileSize > h.MaxSize {
		f.Get("max_file_size").Errorf("is more than history.max_size; lower it, or raise history.max_size")
	}
}

// readKeep is stricter than readDuration, since a time that is too short deletes the history.
func readKeep(v yamldoc.Value, keep *time.Duration) {
	text := strings.TrimSpace(v.Text())
	if text == "" {
		return
	}
	const fix = "write days or hours, as in 90d or 12h, or 0 to keep it for ever"
	parsed, err := ParseDuration(text)
	switch {
	case err != nil || parsed < 0:
		v.Errorf("%s is not a duration; "+fix, v)
	case strings.HasSuffix(text, "M"):
		v.Errorf("%s could be minutes or months; "+fix, v)
	case strings.HasSuffix(text, "m") && parsed > 0 && parsed < time.Hour:
		v.Warnf("%s is minutes, so older records are deleted; for months, write days, as in 90d", v)
	}
	*keep = parsed
}

// readExperiment needs the models, the state and the history.
func (l *loader) readExperiment(v yamldoc.Value) {
	if !v.IsMapping() && v.Text() != "" {
		v.Errorf(`%s is not valid; write a mapping such as {against: %s}, or remove "experiment" to run none`, v, router.LeastConnections)
		return
	}
	f := v.Fields("against", "share", "block")
	if !v.IsMapping() {
		return
	}
	e := &l.Experiment
	e.Against, e.Share = l.readControl(f.Get("against")), experiment.DefaultShare
	if share, ok := f.Get("share").Float(0, 1); ok {
		if e.Share = share; share < leastShare || share > 1-leastShare {
			f.Get("share").Errorf(`%s leaves one side too little time; write a share from %v to %v, or remove "experiment" to end it`,
				f.Get("share"), leastShare, 1-leastShare)
		}
	}
	if readDuration(f.Get("block"), &e.Block); e.Block > 0 && e.Block < time.Second {
		f.Get("block").Errorf("%s is too short; write 1s or more, or leave it out so that it follows the latency", f.Get("block"))
	}
	if e.Block == 0 && l.State.Redis != nil {
		e.Block = sharedBlock
	}

	const lost = `a restart loses its result, and "draftgate report" won't have it; `
	if l.History.Disabled {
		v.Warnf("the history is off, so " + lost + "turn the history on")
	} else if !l.History.Enabled && l.FirstCommand == "" { // A file with a command is for run alone.
		v.Warnf("serve keeps no history by default, so " + lost + `add "history: {dir: history}"`)
	}
}

// readControl returns router.LeastConnections, or the name of a pool or a role.
func (l *loader) readControl(v yamldoc.Value) string {
	text, pools := required(v, "write "+router.LeastConnections+", or a pool's name"), l.targets()
	if pool, ok := yamldoc.Match(text, pools); ok || text == "" {
		return pool
	}
	// The others are nginx's and HAProxy's spellings.
	if _, ok := yamldoc.Match(text, []string{router.LeastConnections, "least_conn", "leastconn"}); ok {
		return router.LeastConnections
	}
	if len(pools) == 0 || l.namesCatalog && l.Catalog == nil {
		return "" // The pools aren't all known, and the cause of that is reported.
	}
	return v.Choice("control", "", slices.Insert(pools, 0, router.LeastConnections)...)
}
