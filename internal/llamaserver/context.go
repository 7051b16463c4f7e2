package llamaserver

import (
	"cmp"

	"github.com/draftgate/draftgate/internal/gguf"
)

// Sizes of the context, in tokens.
const (
	// agentContext holds a coding agent's typical request of about 60,000 tokens.
	agentContext = 65536
	// fitFloor is as far as the context shrinks before llama-server moves layers
	// off the GPU. Its own floor of 4,096 doesn't hold an agent's system prompt.
	fitFloor = 32768
	// contextStep is the smallest context that is chosen, and the step between others.
	contextStep = 4096
	// passageContext bounds an embedding or rerank model's input, which most of them
	// must take in one batch, at a cost in memory that grows with its square.
	passageContext = 8192
)

const mebibyte = 1 << 20

// automaticSlots is the number that llama-server runs without --parallel.
const automaticSlots = 4

// affordableContext returns the context whose cache takes a quarter as much memory
// as the weights, or 2 GiB if that is more. A machine that holds the weights is
// likely to have that much to spare.
func affordableContext(model *gguf.Model) int {
	budget := max(model.Bytes/4, 2048*mebibyte)
	tokens := int(budget / max(model.CacheBytesPerToken, 1))
	return max(tokens/contextStep*contextStep, contextStep)
}

// capped keeps a context within what the model was trained for.
func capped(tokens int, model *gguf.Model) int { return min(tokens, cmp.Or(model.Context, tokens)) }

// UsualContext returns the context that a chat model is given where llama-server
// doesn't fit one to a GPU: enough for an agent, if the model and its memory allow.
func UsualContext(model *gguf.Model) int { return contextFor(model, 1) }

// contextFor is like [UsualContext], for a context that is divided into shares.
func contextFor(model *gguf.Model, shares int) int {
	return min(affordableContext(model), shares*capped(agentContext, model))
}

// chooseContext sizes the context of a chat model's profile, and leaves room for any of the drafts.
//
// Left alone, llama-server takes the whole trained context, and shrinks it only as
// far as it must to fit. That is right for a model that has a GPU to itself. On a
// CPU it would take nearly all of the machine's memory, and on a shared GPU it
// would leave none for the next model.
func (c *commandLine) chooseContext(model *gguf.Model, aloneOnGPU bool, drafts ...draft) {
	c.choose("fit-target", c.fitMargin(drafts))
	switch {
	case c.has("ctx-size"):
	case aloneOnGPU && c.canFit():
		c.choose("fit-ctx", capped(min(affordableContext(model), fitFloor), model))
	default:
		c.choose("ctx-size", contextFor(model, c.shares()))
	}
}

func (c *commandLine) canFit() bool {
	fit, _ := parseSwitch(cmp.Or(c.value("fit"), "on"), false)
	return fit == "1" && c.program.Has("fit-ctx") && c.value("split-mode") != "tensor" &&
		c.value("device") != "none" && c.value("gpu-layers") != "0"
}

// fitMargin returns the MiB that llama-server should leave free when it fits a model
// to a device. Build b9222 measures the model alone, so this adds room for what is
// loaded after it to the usual margin: a projector, and the largest of the drafts. A profile
// without a draft leaves room for the model's drafter too, so that a switch keeps the context.
func (c *commandLine) fitMargin(drafts []draft) int64 {
	const usual, draftContext = 1024, 1024
	var room int64
	for _, d := range drafts {
		if d.usesModel() {
			room = max(room, draftContext+mebibytesIn(d.file))
		}
	}
	return usual + room + mebibytesIn(c.value("mmproj"))
}

func mebibytesIn(path string) int64 {
	file, err := gguf.Read(path)
	if err != nil {
		return 0
	}
	return file.Bytes / mebibyte
}

// shares returns the number of parts that llama-server divides its context into.
// Its slots share all of it, unless their number is given.
func (c *commandLine) shares() int {
	if c.value("kv-unified") == "1" {
		return 1
	}
	return max(c.number("parallel"), 1)
}

// slots returns the number of requests that llama-server will run at once.
func (c *commandLine) slots() int { return cmp.Or(c.number("parallel"), automaticSlots) }

// slotContext returns the tokens that one request may use, or zero if only the
// running server can say.
func (c *commandLine) slotContext(model *gguf.Model) int {
	if c.has("kv-unified-per-slot") || c.has("rope-scaling") || c.has("rope-scale") || c.has("override-kv") {
		return 0
	}
	return capped(c.number("ctx-size")/c.shares(), model)
}

// dropSharedChatContext keeps a large context that was set for all models, and so is
// meant for the chat models, from an embedding or rerank model. There it would take
// many times the memory of the weights.
func (c *commandLine) dropSharedChatContext(model *gguf.Model) {
	if s, _ := c.lookUp("ctx-size"); s.model == "" && c.number("ctx-size") > c.shares()*capped(passageContext, model) {
		c.remove(func(o *option) bool { return o == s.option })
	}
}

// choosePassageOptions sets up an embedding or rerank model.
func (c *commandLine) choosePassageOptions(model *gguf.Model, kind gguf.Kind) {
	switch {
	case kind == gguf.Rerank:
		c.choose("reranking", 1)
	case model.Pooling == gguf.PoolNone && model.Causal:
		c.choose("pooling", "last") // The OpenAI route refuses a model with no pooling.
	case model.Pooling == gguf.PoolNone:
		c.choose("pooling", "mean")
	}
	c.choose("embeddings", 1)
	c.choose("ctx-size", c.shares()*capped(passageContext, model))

	// Only a causal model that pools its last token can read an input in several
	// batches. Any other refuses an input that is longer than one.
	poolsLast := c.value("pooling") == "last" || c.value("pooling") == "" && model.Pooling == gguf.PoolLast
	if kind == gguf.Rerank || !model.Causal || !poolsLast {
		batch := cmp.Or(c.slotContext(model), capped(passageContext, model))
		c.choose("ubatch-size", batch)
		c.choose("batch-size", cmp.Or(c.number("ubatch-size"), batch))
	}
}
