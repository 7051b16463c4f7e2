package backends

import (
	"cmp"
	"context"
	"net/http"

	"github.com/draftgate/draftgate/internal/openai"
)

// The engines' names.
const (
	engineLlamaCpp = "llamacpp"
	engineVLLM     = "vllm"
	engineSGLang   = "sglang"
	engineOpenAI   = "openai"

	// These are only discovered.
	engineLMStudio  = "lmstudio"
	engineTabbyAPI  = "tabbyapi"
	engineOllama    = "ollama"
	engineLlamaSwap = "llama-swap"
)

// owners are the names with which engines sign their lists of models.
var owners = map[string]string{
	"llamacpp":           engineLlamaCpp, // ik_llama.cpp too
	"vllm":               engineVLLM,
	"sglang":             engineSGLang,
	"organization_owner": engineLMStudio,
	"tabbyAPI":           engineTabbyAPI,
	"library":            engineOllama,
	"llama-swap":         engineLlamaSwap,
}

// facts are what a server has told of itself. They don't change once stored.
type facts struct {
	engine     string
	models     []string
	anyName    bool // it ignores the model that a request names
	slots      int  // zero if unknown
	context    int  // for each slot; zero if unknown
	healthPath string
	weights    string // see Backend.Weights

	extras      openai.Extras // to ask for, as it reports its drafts in them
	metering    *metering     // nil if its metrics aren't read
	countsZero  bool          // a count of zero drafts is meant, and no mere placeholder
	neverDrafts bool          // it says that it has no draft
	draftWidth  int           // tokens drafted in each step; zero if unknown
	partial     bool          // it didn't tell its slots and its drafting this time
}

// An engine fills in what one kind of server tells beyond its list of models,
// and fails if the server isn't ready. It must neither wake nor slow the server.
type engine func(ctx context.Context, get getter, list modelList, f *facts) error

// engineNamed returns the engine of that name. The empty name is the plainest.
func engineNamed(name string) (engine, bool) {
	switch name {
	case engineLlamaCpp:
		return describeLlamaCpp, true
	case engineVLLM:
		return describeVLLM, true
	case engineSGLang:
		return describeSGLang, true
	case engineLMStudio:
		return describeLMStudio, true
	case engineTabbyAPI:
		return describeTabbyAPI, true
	case engineOllama:
		return describeOllama, true
	case engineLlamaSwap:
		return describeLlamaSwap, true
	case "", engineOpenAI:
		return describeOpenAI, true
	}
	return nil, false
}

// discover asks a server what it is and what it serves. It returns an error
// unless the server is ready for requests.
func discover(ctx context.Context, get getter, configured string) (*facts, error) {
	list, err := listModels(ctx, get)
	// Some small servers have no such list, but a refused key is no such case.
	if err != nil && (!lacksPath(err) || refusesKey(statusOf(err))) {
		return nil, err
	}
	list.missing = err
	if statusOf(err) == http.StatusTooManyRequests {
		list.missing = nil // It has the route, and is only busy.
	}

	f := &facts{engine: cmp.Or(configured, list.owner()), models: list.names()}
	if f.engine == "" {
		f.engine = engineOpenAI
		if isLlamaCpp(ctx, get) {
			f.engine = engineLlamaCpp
		}
	}
	describe, _ := engineNamed(f.engine)
	if list.owner() == engineLlamaSwap {
		describe = describeLlamaSwap
	}
	if err := describe(ctx, get, list, f); err != nil {
		return nil, err
	}
	return f, nil
}
