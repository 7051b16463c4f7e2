package llamaserver

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/gguf"
	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/profiles"
)

// Model returns how the gateway serves a file: one pool for each profile that is
// worth trying, with the one to start on first. AloneOnGPU says that there is a
// GPU, and that no other model will be loaded at the same time.
func (s *Settings) Model(file *gguf.Model, device string, aloneOnGPU bool) (config.Model, error) {
	c := s.commandLine(file.Name)
	c.choose("model", file.Path)
	c.choose("alias", strings.ReplaceAll(file.Name, ",", "_")) // A comma would begin another alias.

	model := config.Model{Name: file.Name, Aliases: file.Aliases}
	drafts := []draft{{}}
	kind := c.kind(file)
	model.OnlyCapabilities = kind == file.Kind // A chat model that is told to embed may still chat.
	if kind != gguf.Chat && s.several {
		c.dropSharedChatContext(file)
	}
	switch kind {
	case gguf.Embedding:
		model.Capabilities = []string{openai.CanEmbed}
		c.choosePassageOptions(file, kind)
	case gguf.Rerank:
		model.Capabilities = []string{openai.CanRerank}
		c.choosePassageOptions(file, kind)
	default:
		model.Capabilities = []string{openai.CanComplete}
		if file.Projector != nil && c.value("mmproj-auto") != "0" {
			c.choose("mmproj", file.Projector.Path)
		}
		c.chooseContext(file, aloneOnGPU)
		drafts = c.drafts(file)
	}

	identities := map[string]string{file.Path: file.Identity}
	if file.Head != nil {
		identities[file.Head.Path] = file.Head.Identity
	}
	for _, option := range []string{"mmproj", "spec-draft-model"} {
		if c.value(option) == "" {
			continue
		}
		companion, err := gguf.Read(c.value(option))
		if err != nil {
			return model, fmt.Errorf("%s: its --%s is %w", file.Path, option, err)
		}
		identities[c.value(option)] = companion.Identity
		if companion.Vision {
			model.Capabilities = append(model.Capabilities, openai.CanSee)
		}
		if companion.Audio {
			model.Capabilities = append(model.Capabilities, openai.CanHear)
		}
	}

	backend := config.ChildBackend(file.Name, device)
	backend.Device, backend.Context = device, c.slotContext(file)
	for _, d := range drafts {
		model.Pools = append(model.Pools, c.clone().pool(d, backend, identities))
	}
	return model, nil
}

// kind lets the user's settings overrule the file, since older embedding models
// look just like chat models.
func (c *commandLine) kind(file *gguf.Model) gguf.Kind {
	switch {
	case c.value("reranking") == "1":
		return gguf.Rerank
	case c.value("embeddings") == "1" && (file.Kind != gguf.Rerank || c.value("reranking") == "0"):
		return gguf.Embedding
	case c.value("embeddings") == "0":
		return gguf.Chat
	default:
		return file.Kind
	}
}

// pool adds a draft to the command line, and describes the result.
func (c *commandLine) pool(d draft, backend config.Backend, identities map[string]string) config.Pool {
	c.useDraft(d)
	head := []string{c.program.Path, "--host", "127.0.0.1", "--port", config.PortPlaceholder}
	pool := config.Pool{
		Name: d.name(), Preset: d.name(), Depth: d.depth, Fingerprint: c.digest(identities),
		Command: &config.Command{Args: slices.Concat(head, c.arguments()), PortIn: []int{len(head) - 1}, Backend: backend},
	}
	if d.depth == 0 {
		pool.Role = profiles.Baseline
		return pool
	}
	stopsBelow, _ := strconv.ParseFloat(c.value("spec-draft-p-min"), 64)
	pool.Irregular = d.depth == profiles.UnknownDepth || stopsBelow > 0 || strings.Contains(d.kind, "ngram") || c.value("spec-default") == "1"
	c.remove(func(o *option) bool { return o.isNamed("--spec-draft-n-max") })
	pool.Drafter = c.digest(identities)
	return pool
}
