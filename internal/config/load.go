package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/draftgate/draftgate/internal/textfile"
	"github.com/draftgate/draftgate/internal/textfile/yamldoc"
	"github.com/draftgate/draftgate/profiles"
)

// formatVersion is the newest config format that this build reads.
const formatVersion = 1

const (
	defaultProbeInterval = 10 * time.Second
	defaultMinDwell      = 10 * time.Minute
)

// Load reads a config file, and the catalogue that it names. Its error lists
// every problem, one to a line.
func Load(path string) (*Settings, error) { return load(path, thisMachine()) }

// A machine is everything outside the text that loading depends on.
type machine struct {
	readFile   func(path string) ([]byte, error) // for the files that a Watcher follows
	readSecret func(path string) ([]byte, error) // for the admin token and Redis's certificates
	lookupEnv  func(name string) (string, bool)
}

func thisMachine() machine {
	return machine{readFile: os.ReadFile, readSecret: os.ReadFile, lookupEnv: os.LookupEnv}
}

func load(path string, m machine) (*Settings, error) {
	text, err := m.readFile(path)
	if err != nil {
		return nil, err
	}
	return parse(path, text, m)
}

// Parse is Load for text that is already in memory. Name labels the messages,
// and relative paths start from its folder.
func Parse(name string, text []byte) (*Settings, error) { return parse(name, text, thisMachine()) }

func parse(name string, text []byte, m machine) (*Settings, error) {
	text, err := textfile.Decode(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	file, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	doc, err := yamldoc.Parse(name, text)
	if err != nil {
		return nil, err
	}
	doc.Expand = func(s string) (string, error) { return expand(s, m.lookupEnv) }

	l := newLoader(filepath.Dir(file))
	l.name, l.machine = name, m
	l.read(doc.Root())
	if err := errors.Join(doc.Err(), l.catalogErr); err != nil {
		return nil, err
	}
	l.Warnings = doc.Warnings()
	hash := sha256.New()
	hash.Write(text)
	hash.Write(l.priors.digest)
	if l.Catalog != nil {
		hash.Write([]byte(l.Catalog.Hash))
		l.Warnings = append(l.Warnings, l.Catalog.Warnings...)
	}
	l.Hash = hex.EncodeToString(hash.Sum(nil)[:8])
	return l.Settings, nil
}

// A loader fills in settings, over their defaults.
type loader struct {
	*Settings
	machine
	name string // of the file, as messages give it
	dir  string // that relative paths start from

	namesCatalog bool
	catalogErr   error
	priors       priorFiles

	// These say where each thing that must be unique first appeared.
	modelNames, backendIDs map[string]string

	listings map[string]listing // by backend ID, across the models
}

func newLoader(dir string) *loader {
	return &loader{
		dir:        dir,
		modelNames: map[string]string{},
		backendIDs: map[string]string{},
		listings:   map[string]listing{},
		Settings: &Settings{
			Listen:    DefaultListen,
			Admin:     Admin{Listen: DefaultAdminListen},
			Routing:   Routing{Policy: PolicyAdaptive, Fallback: Fallback{ProbeInterval: defaultProbeInterval}},
			Autopilot: Autopilot{Mode: AutopilotAdvise, MinDwell: defaultMinDwell},
			Queue:     Queue{MaxWaiting: 1024, MaxWait: 5 * time.Minute},
			Timeouts: Timeouts{
				Connect:   3 * time.Second,
				FirstByte: 30 * time.Minute,
				Idle:      5 * time.Minute,
				Keepalive: 30 * time.Second,
				Drain:     5 * time.Minute,
			},
			Resume:  Resume{MaxAttempts: 1},
			Limits:  Limits{Body: 64 << 20, Waiting: 1 << 30},
			History: defaultHistory(),
		},
	}
}

var topKeys = []string{
	"version", "listen", "tls", "admin", "catalog", "priors", "models", "devices", "routing", "autopilot",
	"queue", "timeouts", "resume", "agents", "limits", "keys", "cors", "state", "history", "experiment",
}

func (l *loader) read(root yamldoc.Value) {
	if !root.IsSet() {
		root.Errorf(`the file is empty; add "models", with a pool and its backends`)
		return
	}
	// A newer format's keys would all be reported as mistakes.
	if !root.Mapping().Get("version").Version(formatVersion) {
		return
	}
	top := root.Fields(topKeys...)

	l.readCatalog(top.Get("catalog"))
	l.priors.top = l.readPriors(top.Get("priors"))
	l.readModels(top.Get("models"))
	l.readDevices(top.Get("devices"))
	l.readKeys(top.Get("keys"))
	l.readRouting(top.Get("routing"))
	l.readCORS(top.Get("cors"))
	l.readState(top.Get("state"))
	l.readHistory(top.Get("history"))
	l.readExperiment(top.Get("experiment"))

	admin := top.Get("admin").SecretFields("listen", "token", "token_file", "tls")
	l.TLS, l.Admin.TLS = l.readPortTLS(top.Get("tls")), l.readPortTLS(admin.Get("tls"))
	l.Admin.Token = admin.Get("token").Line()
	hasTokenFile := l.readTokenFile(admin.Get("token_file"))
	if l.readListeners(top.Get("listen"), admin.Get("listen")) && !hasTokenFile {
		admin.Get("token").Errorf("required, as the admin port listens beyond loopback; set it, or listen on 127.0.0.1")
	}
	l.readBounds(top)
	l.readAutopilot(top.Get("autopilot"))

	resume := top.Get("resume").Fields("enabled", "max_attempts")
	l.Resume.Enabled = resume.Get("enabled").Bool(l.Resume.Enabled)
	l.Resume.MaxAttempts = resume.Get("max_attempts").Int(l.Resume.MaxAttempts, 1, 100)
	if resume.Get("max_attempts").Text() != "" && !resume.Get("enabled").IsSet() {
		resume.Get("max_attempts").Warnf(`does nothing, as resume is off by default; add "enabled: true"`)
	}
	l.Agents.StripMarkers = top.Get("agents").Fields("strip_markers").Get("strip_markers").Bool(l.Agents.StripMarkers)
}

func (l *loader) readAutopilot(v yamldoc.Value) {
	autopilot := v.Fields("mode", "min_dwell", "allow")
	l.Autopilot.Mode = autopilot.Get("mode").Choice("mode", l.Autopilot.Mode, AutopilotOff, AutopilotAdvise, AutopilotSwitch)
	if l.Autopilot.Mode == AutopilotSwitch && l.FirstCommand == "" && !slices.ContainsFunc(l.Models, func(m Model) bool { return len(m.Switchable) > 0 }) {
		autopilot.Get("mode").Warnf(`has nothing to switch; list a llama-server in router mode under a model's "switchable"`)
	}
	if dwell := autopilot.Get("min_dwell"); strings.EqualFold(dwell.Text(), "auto") {
		l.Autopilot.MinDwell = 0
	} else if readDuration(dwell, &l.Autopilot.MinDwell); l.Autopilot.MinDwell == 0 {
		l.Autopilot.MinDwell = defaultMinDwell
		dwell.Warnf("0 stands for the default of 10m; for quick switches write a short time, such as 30s")
	}
	for _, item := range autopilot.Get("allow").List() {
		if change := item.Choice("change", "", AllowWeights, AllowReasoning, AllowContext); change != "" {
			l.Autopilot.Allow = append(l.Autopilot.Allow, change)
		}
	}
}

func (l *loader) readBounds(top yamldoc.Mapping) {
	queue := top.Get("queue").Fields("max_waiting", "max_wait")
	l.Queue.MaxWaiting = queue.Get("max_waiting").Int(l.Queue.MaxWaiting, 0, 1_000_000)
	readDuration(queue.Get("max_wait"), &l.Queue.MaxWait)

	timeouts := top.Get("timeouts").Fields("connect", "first_byte", "idle", "keepalive", "unready", "drain", "total")
	readDuration(timeouts.Get("connect"), &l.Timeouts.Connect)
	readDuration(timeouts.Get("first_byte"), &l.Timeouts.FirstByte)
	readDuration(timeouts.Get("idle"), &l.Timeouts.Idle)
	readDuration(timeouts.Get("keepalive"), &l.Timeouts.Keepalive)
	readDuration(timeouts.Get("unready"), &l.Timeouts.Unready)
	readDuration(timeouts.Get("drain"), &l.Timeouts.Drain)
	readDuration(timeouts.Get("total"), &l.Timeouts.Total)

	limits := top.Get("limits").Fields("body", "waiting")
	readSize(limits.Get("body"), &l.Limits.Body)
	l.Limits.Waiting = max(l.Limits.Waiting, l.Limits.Body)
	if readSize(limits.Get("waiting"), &l.Limits.Waiting); l.Limits.Waiting < l.Limits.Body {
		limits.Get("waiting").Errorf("is less than limits.body, so the largest request could never be read; raise it, or lower limits.body")
	}
}

func (l *loader) readCatalog(v yamldoc.Value) {
	path := l.path(v)
	if path == "" {
		return
	}
	l.namesCatalog = true
	if text, ok := l.readNamed(v, path); ok {
		l.Catalog, l.catalogErr = profiles.Parse(path, text)
	}
}

// readNamed reads the file that v names, or reports at v why it can't.
func (l *loader) readNamed(v yamldoc.Value, path string) (text []byte, ok bool) {
	text, err := l.readFile(path)
	if err != nil {
		if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
			err = unreadable.Err
		}
		v.Errorf("can't read %s: %v; give the path from this file's folder", v, err)
	}
	return text, err == nil
}

// path returns the absolute form of a value's path, or "" if it has none.
func (l *loader) path(v yamldoc.Value) string {
	path := v.Line()
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(l.dir, path)
}
