package e2e

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/draftgate/draftgate/e2e/harness"
)

// startPlainLlama starts a llama-server that doesn't speculate.
func startPlainLlama(t *testing.T, flags ...string) *harness.Backend {
	t.Helper()
	return harness.StartLlama(t, append([]string{"--model", filepath.Join(harness.Models(t, harness.Clean), "target.gguf")}, flags...)...)
}

// servePools starts a gateway for the model "tiny", with one backend in each of the
// pools p0, p1 and so on.
func servePools(t *testing.T, urls ...string) *harness.Gateway {
	t.Helper()
	var pools []string
	for i, url := range urls {
		pools = append(pools, fmt.Sprintf("{name: p%d, backends: [%q]}", i, url))
	}
	return harness.Serve(t, "models: [{name: tiny, pools: ["+strings.Join(pools, ", ")+"]}]")
}

type jsonObject = map[string]any

// askBriefly sends a chat request with these fields, and returns the pool that served it.
func askBriefly(t *testing.T, g *harness.Gateway, fields jsonObject) (pool string, err error) {
	fields["max_tokens"] = 2
	resp, err := harness.Post(t.Context(), g.URL+"/v1/chat/completions", fields, nil)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return resp.Header.Get("X-Draftgate-Pool"), err
}

// aboutImage returns the fields of a request with an image, which differs with n.
func aboutImage(n int) jsonObject {
	var file bytes.Buffer
	_ = png.Encode(&file, image.NewGray(image.Rect(0, 0, 16+n, 16))) // A buffer takes any write.
	url := "data:image/png;base64," + base64.StdEncoding.EncodeToString(file.Bytes())
	return jsonObject{"messages": []jsonObject{{"role": "user", "content": []jsonObject{
		{"type": "text", "text": fmt.Sprint("What is in picture ", n, "?")},
		{"type": "image_url", "image_url": jsonObject{"url": url}},
	}}}}
}

func wantNoBreakerOpened(t *testing.T, g *harness.Gateway) {
	t.Helper()
	if log := g.Log(t); strings.Contains(log, "breaker opened") {
		t.Errorf("a breaker opened:\n%s", log)
	}
}

func TestOneClientsMistakesOnLlamaServer(t *testing.T) {
	t.Parallel()
	backend := startPlainLlama(t, "--ctx-size", "1024", "--parallel", "1")
	g := servePools(t, backend.URL)
	mistakes := []func(n int) jsonObject{
		aboutImage,
		func(n int) jsonObject { return jsonObject{"messages": []jsonObject{{"content": fmt.Sprint(n)}}} },
		func(n int) jsonObject {
			return jsonObject{"messages": []jsonObject{{"role": "user", "content": fmt.Sprint(n)}}, "tools": []jsonObject{{"type": "function"}}}
		},
	}
	for _, mistake := range mistakes {
		for n := range 6 {
			if _, err := askBriefly(t, g, mistake(n)); err == nil || !strings.Contains(err.Error(), "500 Internal") {
				t.Fatalf("got %v, want the backend's own 500", err)
			}
		}
	}
	backend.AwaitSteps(t, 1) // Only the gateway's own check has generated anything.
	harness.Chat{Model: "tiny", Prompt: "Hello", MaxTokens: 2}.MustSend(t, g.URL)
	wantNoBreakerOpened(t, g)
}

func TestClientsLeaveDuringAModelLoad(t *testing.T) {
	t.Parallel()
	// The load reads a template. With a pipe in its place, it lasts until that is written.
	dir := t.TempDir()
	template, presets := filepath.Join(dir, "template"), filepath.Join(dir, "presets.ini")
	const templateText = "{% for m in messages %}{{ m['content'] }}{% endfor %}"
	writePilotFile(t, template, templateText)
	writePilotFile(t, presets, fmt.Sprintf("version = 1\n[tiny]\nctx-size = 1024\nparallel = 4\nmodel = %s\nchat-template-file = %s\n[other]\nmodel = %[1]s\n",
		filepath.Join(harness.Models(t, harness.Clean), "target.gguf"), template))
	loading := startRouterMode(t, presets)
	loadByHand(t, loading, "tiny")
	// With any name passed on to several presets, the server loads them by itself. Otherwise
	// the gateway would, and the requests would wait in its own queue.
	g := harness.Serve(t, fmt.Sprintf(`models: [{name: tiny, aliases: ["*"], pools: [{name: p0, backends: [%q]}, {name: p1, backends: [%q]}]}]`,
		loading, startPlainLlama(t, "--ctx-size", "1024").URL))
	chat := harness.Chat{Model: "tiny@p0", Prompt: "Hello", MaxTokens: 4, Stream: true}
	for range 3 {
		chat.MustSend(t, g.URL)
	}

	resp, err := harness.Post(t.Context(), loading+"/models/unload", jsonObject{"model": "tiny"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	resp.Body.Close()
	harness.Eventually(t, "the model to be unloaded", func() error {
		list, err := harness.Get(t.Context(), loading+"/v1/models")
		if err != nil || bytes.Contains(list, []byte(`"value":"loaded"`)) {
			return fmt.Errorf("the list is %s: %w", list, err)
		}
		return nil
	})
	if err := errors.Join(os.Remove(template), syscall.Mkfifo(template, 0o600)); err != nil {
		t.Fatal(err)
	}
	// Together these outlast the gateway's patience with a request of its own.
	for range 6 {
		ctx, giveUp := context.WithTimeout(t.Context(), 2*time.Second)
		if _, err := chat.Send(ctx, g.URL); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want to wait for the load", err)
		}
		giveUp()
	}
	// The server may read the file again, so a plain one takes the pipe's place.
	pipe, err := os.OpenFile(template, os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	writePilotFile(t, template+".new", templateText)
	_, err = pipe.WriteString(templateText)
	if err := errors.Join(err, os.Rename(template+".new", template), pipe.Close()); err != nil {
		t.Fatal(err)
	}
	chat.MustSend(t, g.URL)
	if !strings.Contains(g.Log(t), "silent for") {
		t.Errorf("the silence raised no suspicion, so nothing was shown:\n%s", g.Log(t))
	}
	wantNoBreakerOpened(t, g)
}

func TestImagesReachOnlyTheLlamaServerWithAProjector(t *testing.T) {
	t.Parallel()
	projector := filepath.Join(t.TempDir(), "projector.gguf")
	harness.Run(t, harness.Tool(t, "python"), "-B", harness.Path("e2e/make_tiny_projector.py"), projector)
	textOnly, seeing := startPlainLlama(t, "--ctx-size", "1024"), startPlainLlama(t, "--ctx-size", "1024", "--mmproj", projector)
	g := servePools(t, textOnly.URL, seeing.URL)
	for n := range 8 {
		if pool, err := askBriefly(t, g, aboutImage(n)); err != nil || pool != "p1" {
			t.Fatalf("image %d went to %q: %v", n, pool, err)
		}
	}
	if log := textOnly.Log(t); strings.Contains(log, "image input is not supported") {
		t.Errorf("the text-only server was sent an image:\n%s", log)
	}
}

func TestStreamsTakeTurnsInASharedCache(t *testing.T) {
	t.Parallel()
	g := servePools(t, startPlainLlama(t, "--ctx-size", "1024").URL)
	fourStreams := func() error {
		errs := make([]error, 4)
		var clients sync.WaitGroup
		for i := range errs {
			clients.Go(func() {
				_, errs[i] = harness.Chat{Model: "tiny", Prompt: fmt.Sprint("Story ", i), MaxTokens: 400, Stream: true}.Send(t.Context(), g.URL)
			})
		}
		clients.Wait()
		return errors.Join(errs...)
	}
	harness.Eventually(t, "the cache to overflow", func() error {
		if err := fourStreams(); err == nil || !strings.Contains(err.Error(), "Context size has been exceeded") {
			return fmt.Errorf("the streams ended with %w", err)
		}
		return nil
	})
	if err := fourStreams(); err != nil {
		t.Errorf("after the first overflow: %v", err)
	}
	wantNoBreakerOpened(t, g)
}
