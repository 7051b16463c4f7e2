package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/e2e/browser"
	"github.com/draftgate/draftgate/e2e/harness"
)

// Every button is pressed by keyboard.
func TestDashboardWatchesACollapseAndARecovery(t *testing.T) {
	admin := harness.FreeAddr(t)
	demo := harness.Start(t, "draftgate demo", exec.Command(harness.Binary(t), "demo", "--speed", "4",
		"--listen", harness.FreeAddr(t), "--admin-listen", admin))
	demo.AwaitHTTP(t, "http://"+admin+"/api/status")
	page := browser.Open(t, "http://"+admin+"/#category=code")
	page.Await("#demo", "simulated")

	// This takes the controls from the story, wherever it has got to.
	page.Type("[data-action=kill][data-pool=acceptance]", "\r")
	page.Await("#backends li:nth-child(2)", `\bdown\b`)
	page.Type("[data-action=restore]", "\r")
	page.Await("#backends li:nth-child(2)", `\bup\b`)
	// The story may have left a collapse behind.
	response, err := harness.Post(t.Context(), "http://"+admin+"/api/demo?action=recover", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	const codeOnSpeed = "#map tr:has([data-value=code]) td"
	page.Await(codeOnSpeed, `(?s)\d+% accepted.*fastest`)
	page.Await("#plan", "Planned") // so the gateway has seen enough to know what is usual

	page.Type("[data-action=collapse]", "\r")
	page.Await(codeOnSpeed, "fallback")
	page.Await("#verdict", `(?s)except for code.*Drafts of code are failing on speed`)
	page.Await("#chart", `Fallback from speed`)
	page.Await("#decisions", `code\s+baseline\s+fallback`)
	page.AwaitTrue(`document.activeElement.innerText === "End the collapse"`) // updates leave the focus alone

	page.Type("#prompt", "Write a Python function that parses a CSV file.\r")
	page.Await("#explanation", `(?s)reads as code, and would go to .*speed[^\n]*\s+fallback`)

	page.Type("[data-action=recover]", "\r")
	page.Await(codeOnSpeed, "fastest")
	page.Await("#chart", `Fallback from speed(?s:.*)Recovery on speed`)
	page.AwaitTrue(`document.querySelector("#chart .pool-0 .break-even").getTotalLength() > 0`)

	page.Resize(360, 740)
	page.AwaitTrue(`document.documentElement.scrollWidth <= 360`)
	if errors := page.Errors(); len(errors) > 0 {
		t.Errorf("the console shows %q", errors)
	}
	if log := demo.Log(t); !strings.Contains(log, "dashboard at http://"+admin+"/") || !strings.Contains(log, "> kill acceptance") {
		t.Errorf("the terminal shows:\n%s", log)
	}

	demo.Kill()
	page.Await("#problem", "can’t be reached. These figures are from")
}

func TestDashboardAsksForTheTokenAndShowsMarkupAsText(t *testing.T) {
	const markup = `<img src=x onerror=alert(1)>`
	backend := harness.StartSim(t, "--depth", "2", "--speed", "20")
	listen, admin := harness.FreeAddr(t), harness.FreeAddr(t)
	config := fmt.Sprintf(`listen: %s
admin: {listen: %q, token: sésame}
models:
  - {name: first, pools: [{name: fast, backends: [%[3]q]}]}
  - {name: %[4]q, pools: [{name: fast, backends: [%[3]q]}]}
`, listen, admin, backend.URL, markup)
	file := filepath.Join(t.TempDir(), "draftgate.yaml")
	write := func(text string) {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write(config)
	gateway := harness.Start(t, "draftgate serve", exec.Command(harness.Binary(t), "serve", "--config", file))
	gateway.AwaitHTTP(t, "http://"+listen+"/readyz")

	page := browser.Open(t, "http://"+admin+"/")
	page.Type("#token", "wrong\r")
	page.Await("#refusal", "refused")
	page.Type("#token", "sésame\r")
	page.Await("#verdict", `(?s)Waiting for the first reply.*curl.*`+listen)
	page.AwaitTrue(`document.querySelector("#demo").hidden`)

	asText := regexp.QuoteMeta(markup)
	page.Await("#models", asText)
	page.Type("#models button:last-child", "\r")
	page.Await("#verdict pre", asText)
	harness.Chat{Model: markup, Prompt: "Write a poem.", MaxTokens: 32}.MustSend(t, "http://"+listen)
	page.Await("#decisions", `creative\s+fast`)

	write(config + fmt.Sprintf("routing: {policy: %q}\n", markup))
	page.Await("#verdict", `(?s)Config refused.*`+asText)
	write(config + "routing: {policy: least-busy}\n")
	page.Await("#chart", `(?s)Config refused.*Config reloaded`)

	page.AwaitTrue(`document.querySelectorAll("img").length === 1`) // the logo
	// Chromium logs each refused request: one without a token, and one with the wrong one.
	errors := page.Errors()
	if len(errors) != 2 || strings.Count(strings.Join(errors, "\n"), "status of 401") != 2 {
		t.Errorf("the console shows %q", errors)
	}
}
