package fleet_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/draftgate/draftgate/internal/app"
	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/fleet"
)

// A gateway is a whole running one, since a fleet's work shows only in its replies.
type gateway struct {
	*app.App
	t    *testing.T
	file string
	log  *syncBuffer
	stop func()
}

type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func serve(t *testing.T, format string, args ...any) *gateway {
	t.Helper()
	g := &gateway{t: t, file: filepath.Join(t.TempDir(), "draftgate.yaml")}
	g.write(format, args...)
	settings, err := config.Load(g.file)
	if err != nil {
		t.Fatal(err)
	}
	return g.start(settings)
}

func serveBackends(t *testing.T, urls ...string) *gateway {
	t.Helper()
	settings, err := config.FromBackends(urls, "127.0.0.1:0", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return (&gateway{t: t}).start(settings)
}

func (g *gateway) start(settings *config.Settings) *gateway {
	g.t.Helper()
	g.log = &syncBuffer{}
	var err error
	g.App, err = app.Start(g.t.Context(), settings, app.Options{
		Logger: slog.New(slog.NewTextHandler(g.log, nil)), ConfigFile: g.file, RunCommands: true,
	})
	if err != nil {
		g.t.Fatal(err)
	}
	g.stop = sync.OnceFunc(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		if err := g.Shutdown(ctx); err != nil {
			g.t.Error(err)
		}
		if g.t.Failed() {
			g.t.Logf("the gateway's log:\n%s", g.log)
		}
	})
	g.t.Cleanup(g.stop)
	return g
}

func (g *gateway) write(format string, args ...any) {
	g.t.Helper()
	text := "listen: 127.0.0.1:0\nadmin: {listen: '127.0.0.1:0'}\n" + fmt.Sprintf(format, args...)
	if err := os.WriteFile(g.file, []byte(text), 0o600); err != nil {
		g.t.Fatal(err)
	}
}

func (g *gateway) reload(format string, args ...any) {
	g.t.Helper()
	g.write(format, args...)
	if _, err := g.Reload(g.t.Context()); err != nil {
		g.t.Fatal(err)
	}
}

// A reply's text is the name of what answered, or else the error's message.
type reply struct {
	status int
	text   string
}

// ask sends a prompt, which the mock engines read as an instruction.
func (g *gateway) ask(model, prompt string) reply {
	body := fmt.Sprintf(`{"model":%q,"prompt":%q}`, model, prompt)
	req, _ := http.NewRequestWithContext(g.t.Context(), http.MethodPost, "http://"+g.Addr()+"/v1/completions", strings.NewReader(body))
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return reply{text: err.Error()}
	}
	defer resp.Body.Close()
	var answer struct {
		Choices []struct{ Text string }
		Error   struct{ Message string }
	}
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
		return reply{text: err.Error()}
	}
	if len(answer.Choices) > 0 {
		return reply{resp.StatusCode, answer.Choices[0].Text}
	}
	return reply{resp.StatusCode, answer.Error.Message}
}

// later asks in the background.
func (g *gateway) later(model, prompt string) <-chan reply {
	done := make(chan reply, 1)
	go func() { done <- g.ask(model, prompt) }()
	return done
}

func (g *gateway) expect(model, from string) {
	g.t.Helper()
	g.check(g.ask(model, "hello"), from)
}

func (g *gateway) check(got reply, from string) {
	g.t.Helper()
	if got != (reply{http.StatusOK, from}) {
		g.t.Fatalf("got %+v, want an answer from %s", got, from)
	}
}

func (g *gateway) expectRefusal(model, words string) {
	g.t.Helper()
	if got := g.ask(model, "hello"); got.status != http.StatusServiceUnavailable || !strings.Contains(got.text, words) {
		g.t.Fatalf("got %+v, want 503 with %q", got, words)
	}
}

func (g *gateway) get(path string) (status int, body string) {
	g.t.Helper()
	req, _ := http.NewRequestWithContext(g.t.Context(), http.MethodGet, "http://"+g.Addr()+path, nil)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		g.t.Fatal(err)
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

// model returns the first of a model's places on a device.
func (g *gateway) model(name string) fleet.ModelStatus {
	for _, d := range g.Status().Devices {
		for _, m := range d.Models {
			if m.Model == name {
				return m
			}
		}
	}
	return fleet.ModelStatus{}
}

func (g *gateway) awaitState(model, state string) {
	g.t.Helper()
	await(g.t, model+" to be "+state, func() bool { return string(g.model(model).State) == state })
}

func (g *gateway) awaitWaiting(model string, n int) {
	g.t.Helper()
	await(g.t, fmt.Sprint(n, " to wait for ", model), func() bool { return g.model(model).Waiting == n })
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline, ticks := time.Now().Add(30*time.Second), time.Tick(2*time.Millisecond); !done(); <-ticks {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

// complete writes a completion whose text is name.
func complete(w http.ResponseWriter, name string) {
	fmt.Fprintf(w, `{"choices":[{"text":%q,"finish_reason":"stop"}]}`, name)
}
