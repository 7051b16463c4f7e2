// Package config turns the gateway's YAML file, or its command line, into
// validated settings, and notices when the file changes.
package config

import (
	"crypto/tls"
	"net/url"
	"slices"
	"time"

	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/profiles"
)

// The default listen addresses.
const (
	DefaultListen      = "127.0.0.1:8400"
	DefaultAdminListen = "127.0.0.1:8401"
)

// Settings are a whole configuration: valid, with defaults filled in, profiles
// resolved and paths absolute. They hold secrets, so they must not be logged.
type Settings struct {
	Listen     string
	TLS        *tls.Certificate // the client port's; nil for plain HTTP
	Admin      Admin
	Catalog    *profiles.Catalog // nil without one
	Models     []Model
	Devices    []Device
	Routing    Routing
	Autopilot  Autopilot
	Queue      Queue
	Timeouts   Timeouts
	Resume     Resume
	Agents     Agents
	Limits     Limits
	Keys       []Key // none means no client authentication
	CORS       CORS
	State      State
	History    History
	Experiment Experiment

	// ModelsFromBackends is set where the command line gave only backends. A server that
	// swaps models then has each of its own served by name.
	ModelsFromBackends bool
	// FirstCommand says where the file first has a command, if it has any.
	FirstCommand string

	Warnings []string
	// Hash identifies the text of the file, the catalogue and the priors. Variables
	// are not part of it, so it reveals nothing about the secrets in them.
	Hash string
	// TLSDigest changes when a certificate of a port or a backend does. It is kept out of
	// Hash, since replicas with one config may each have their own certificate.
	TLSDigest string
}

// Admin configures the admin port.
type Admin struct {
	Listen string
	Token  string           // empty only if Listen is on loopback
	TLS    *tls.Certificate // nil for plain HTTP
}

// A Model is what clients ask for: pools that give the same answers.
type Model struct {
	Name       string
	Aliases    []string // "*" takes any name
	Pools      []Pool
	Switchable []Backend // each belongs to the pool whose Preset it has loaded

	// These are as in router.Model. No config file sets them.
	Capabilities              []string
	OnlyCapabilities, Default bool

	Tuning Tuning // zero unless run took the pools from tune's finalists
}

// A Tuning is the run of tune that chose a model's pools.
type Tuning struct {
	ID       string // differs from one tuning to the next
	Measured time.Time
	// LastResort names the pool without any tuned setting, for when the others fail.
	LastResort string
}

// FirstChat returns the index of the first model that is known to chat, or -1.
func FirstChat(models []Model) int {
	return slices.IndexFunc(models, func(m Model) bool { return slices.Contains(m.Capabilities, openai.CanComplete) })
}

// Servers returns every backend of the model, of whatever kind. One that serves several
// pools may come up more than once.
func (m *Model) Servers() []Backend {
	servers := slices.Clone(m.Switchable)
	for _, p := range m.Pools {
		if servers = append(servers, p.Backends...); p.Command != nil {
			servers = append(servers, p.Command.Backend)
		}
	}
	return servers
}

// A Pool is a set of backends that run one profile.
type Pool struct {
	Name    string
	Role    profiles.Role // empty if unknown
	Depth   int           // or profiles.UnknownDepth
	Profile string        // its id in the catalogue, if it has one

	Fingerprint string // changes when what was learned no longer holds
	Drafter     string // equal for pools whose acceptance predicts each other's
	Irregular   bool   // one depth doesn't predict another
	Prior       profiles.Prior

	Preset   string    // its name on a switchable backend
	Backends []Backend // empty only if it has a Command, or the model a switchable backend
	Command  *Command  // nil unless the gateway starts a server for it
	// Request is a JSON object of fields that are added to each request, or is empty.
	// Pools that differ in it may share a server.
	Request string
}

// A Backend is an inference server.
type Backend struct {
	ID  string // URL, plus "#" and Model if that is set
	URL string // the base, without a trailing /v1 or slash; never holds a secret
	// SecretURL is URL with the user, password and query that were configured.
	// Requests go to it; nothing may show it.
	SecretURL *url.URL

	Engine  string // llamacpp, vllm, sglang or openai; empty to discover it
	Slots   int    // as configured, else from the profile; zero to discover it
	Context int    // tokens for each slot; likewise
	Model   string // sent in place of the client's
	APIKey  string
	Device  string // backends on one device slow each other

	TLS       *tls.Config // nil for plain HTTP, or for the defaults of an https URL
	TLSDigest string      // changes when TLS does
}

// The routing policies.
const (
	PolicyAdaptive   = "adaptive"
	PolicyLeastBusy  = "least-busy"
	PolicyRoundRobin = "round-robin"
)

// Routing says how a backend is chosen.
type Routing struct {
	Policy   string
	Fallback Fallback
	Rules    []Rule // the first match wins
}

// Fallback says when traffic leaves a pool, and how it finds its way back.
type Fallback struct {
	Below         float64       // a reported acceptance; zero means auto
	ProbeInterval time.Duration // zero means never
}

// A Rule steers the requests that it matches. Prefer and Only name a pool or a
// role, and one of them is set.
type Rule struct {
	Categories []profiles.Category // any of these; none means all
	Has        Features            // any of these; zero means all requests
	Keys       []string            // any of these, each a Key's Name; none means all
	Prefer     string
	Only       string
}

// Features are things that a request uses. They convert to router.Features.
type Features uint8

// The features.
const (
	Images Features = 1 << iota
	Tools
	Schema
	Logprobs
)

// The autopilot's modes.
const (
	AutopilotOff    = "off"
	AutopilotAdvise = "advise"
	AutopilotSwitch = "switch"
)

// Autopilot says what is done about a better mix of profiles.
type Autopilot struct {
	Mode     string
	MinDwell time.Duration // zero follows from what a switch costs
	Allow    []string      // what a switch may change beside the draft
}

// The words of Autopilot.Allow.
const (
	AllowWeights   = "weights"
	AllowReasoning = "reasoning"
	AllowContext   = "context"
)

// Queue bounds the requests that wait for a slot.
type Queue struct {
	MaxWaiting int           // with zero, none waits
	MaxWait    time.Duration // zero means no limit
}

// Timeouts bound the stages of a request. Zero turns one off, except that a
// zero Drain stops at once.
type Timeouts struct {
	Connect   time.Duration
	FirstByte time.Duration
	Idle      time.Duration
	Keepalive time.Duration
	Unready   time.Duration // how long /readyz fails before the port closes
	Drain     time.Duration
	Total     time.Duration
}

// Resume says whether a broken stream continues on another backend.
type Resume struct {
	Enabled     bool
	MaxAttempts int
}

// Agents says how the requests of coding agents are treated.
type Agents struct {
	StripMarkers bool // take out of prompts the text that changes on every turn
}

// Limits bound a request.
type Limits struct {
	Body    int64 // bytes
	Waiting int64 // bytes in all the bodies that await their replies
}

// A Key admits a client. A zero limit is unlimited.
type Key struct {
	Name              string
	Key               string // never empty
	Priority          int    // higher goes first
	MaxConcurrent     int    // requests that may run at once
	RequestsPerMinute int
	TokensPerMinute   int
	Models            []string // each a Model's Name; none means all
}

// CORS lists the web origins that may call the client port.
type CORS struct {
	Origins []string // "*", or scheme://host[:port] in lower case
}

// State says where learned figures outlive the process.
type State struct {
	File  string // empty for none
	Redis *Redis // nil for none
}

// History says where a record of each request is kept, and for how long. If it is neither
// Enabled nor Disabled, run keeps one and serve doesn't.
type History struct {
	Enabled, Disabled bool
	Dir               string        // empty for the one in the user's state folder
	Keep              time.Duration // zero means for ever
	MaxFileSize       int64         // bytes
	MaxSize           int64         // bytes in all the files
}

// An Experiment gives a share of the time to a control. It converts to experiment.Settings.
type Experiment struct {
	Against string // empty for none
	Share   float64
	Block   time.Duration // zero follows the latency
}

// Redis locates one server, a Sentinel group or a Cluster.
type Redis struct {
	Addrs    []string // host:port of the server, the sentinels or the seed nodes
	Network  string   // tcp, or unix if Addrs holds a socket's path
	Username string
	Password string
	DB       int
	Prefix   string // of every key

	MasterName       string // set for Sentinel
	SentinelUsername string
	SentinelPassword string
	Cluster          bool

	TLS *tls.Config // nil for none
}
