package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/draftgate/draftgate/internal/textfile/yamldoc"
	"github.com/draftgate/draftgate/profiles"
)

// PortPlaceholder stands for the port that the gateway picks for a command.
const PortPlaceholder = "{port}"

// A Command starts a pool's server as a child process. No shell reads it.
type Command struct {
	Args []string // from the program on
	// PortIn lists the Args in which PortPlaceholder is replaced. In the others, such
	// as a file's name, it is only text.
	PortIn []int
	Env    []string // NAME=VALUE, beside the gateway's own environment
	Dir    string   // where it runs; empty for the gateway's own folder
	// Slots is the number that the server is expected to have, or zero. It is for planning
	// a switch: once the server runs, its own word counts.
	Slots int

	// Backend is how the process is listed. It has no SecretURL, as each start picks a
	// new port. The commands of one model on one device have one ID, and take turns.
	Backend Backend
}

// WithPort returns the arguments for a server on that port.
func (c *Command) WithPort(port int) []string {
	args := slices.Clone(c.Args)
	for _, i := range c.PortIn {
		args[i] = strings.ReplaceAll(args[i], PortPlaceholder, strconv.Itoa(port))
	}
	return args
}

// Digest is equal for commands that start the same server. It shows no secret.
func (c *Command) Digest() string {
	return digest(fmt.Appendf(nil, "%q %q %q", c.Args, c.Env, c.Dir))
}

// ChildBackend returns the listing of a model's child process. Place is its device, or
// without one, the name of its pool.
func ChildBackend(model, place string) Backend {
	id := "run:" + model + "@" + place
	return Backend{ID: id, URL: id}
}

// readCommand reads a pool's command, if it has one. Earlier are the model's pools so far.
func (l *loader) readCommand(f yamldoc.Mapping, model string, p *Pool, earlier []Pool, profile profiles.Profile) {
	v := f.Get("command")
	if !v.IsSet() {
		for _, key := range []string{"device", "env"} {
			if f.Get(key).IsSet() {
				f.Get(key).Errorf("goes with a command, and this pool has none; add one, or remove it")
			}
		}
		return
	}
	c := &Command{Dir: l.dir, Env: readEnv(f.Get("env")), Slots: profile.Slots}
	c.Args, c.PortIn = readArgs(v)
	place := f.Get("device").Line()
	c.Backend.Device = place
	if place == "" {
		// Pools that differ only in their request share one process.
		place = p.Name
		if at := slices.IndexFunc(earlier, func(o Pool) bool {
			return o.Command != nil && o.Command.Backend.Device == "" && o.Command.Digest() == c.Digest() && o.Request != p.Request
		}); at >= 0 {
			place = earlier[at].Name
		}
		place = "pool:" + place
	}
	listed := ChildBackend(model, place)
	c.Backend.ID, c.Backend.URL, c.Backend.Context = listed.ID, listed.URL, profile.Context

	p.Command, p.Fingerprint = c, p.Fingerprint+" command="+c.Digest()
	if l.FirstCommand == "" {
		l.FirstCommand = fmt.Sprintf("%s:%d: %s", l.name, v.Node().Line, v.Path())
	}
}

func readArgs(v yamldoc.Value) (args []string, portIn []int) {
	const example = `[llama-server, --port, "{port}", --model, chat.gguf]`
	for i, item := range v.List() {
		if item.IsMapping() {
			item.Errorf(`YAML reads braces as keys; put the argument in quotes, as in "{port}"`)
			return nil, nil
		}
		arg := item.Text()
		if item.Node() != nil && !item.IsSet() {
			arg = item.Node().Value // such as null, which is a word like any other here
		}
		if args = append(args, arg); strings.Contains(arg, PortPlaceholder) {
			portIn = append(portIn, i)
		}
	}
	switch {
	case len(args) == 0 || args[0] == "":
		v.Errorf("names no program; write a list such as %s", example)
	case len(args) == 1 && strings.ContainsAny(args[0], " \n"):
		v.Errorf("is one line, but no shell will split it; write a list such as %s", example)
	case len(portIn) == 0:
		v.Errorf(`has no "{port}", so the gateway couldn't reach the server; put it where the port goes, as in %s`, example)
	}
	return args, portIn
}

func readEnv(v yamldoc.Value) (env []string) {
	for _, e := range v.Mapping().Entries {
		if e.Key == "" || strings.ContainsAny(e.Key, "= \x00") {
			e.Value.Errorf("is not a variable's name; write NAME: VALUE")
		}
		env = append(env, e.Key+"="+e.Value.Text())
	}
	slices.Sort(env)
	return env
}

// RefuseCommands is the error for settings that have a command, where none may be run.
func (s *Settings) RefuseCommands() error {
	if s.FirstCommand == "" {
		return nil
	}
	return fmt.Errorf("%s: serve never runs a command; start the gateway with 'draftgate run --config'", s.FirstCommand)
}
