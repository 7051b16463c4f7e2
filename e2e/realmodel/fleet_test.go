package realmodel

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/e2e/harness"
)

// A fleet is three llama-servers, and the two proxies that take turns on them.
type fleet struct {
	gateway *harness.Gateway
	nginx   string // its URL
}

func startFleet(t *testing.T) fleet {
	target, draft := harness.Path(".tools/smollm2/f32.gguf"), harness.Path(".tools/smollm2/q8_0.gguf")
	pools := []struct{ name, flags string }{
		{"ngram", "--spec-type ngram-simple --spec-ngram-simple-size-n 3 --spec-ngram-simple-size-m 8"},
		{"draft", "--spec-type draft-simple --spec-draft-n-max 3 --spec-draft-p-min 0"},
		{"plain", ""},
	}
	// The gateway is told no role or depth, so that it has to infer them.
	config := "models:\n- name: smol\n  pools:\n"
	var upstream string
	for _, pool := range pools {
		// With the prompt cache in RAM, whichever proxy went second would skip its prefills.
		flags := append(strings.Fields(pool.flags+" --parallel 1 --ctx-size 1024 --cache-ram 0"), "--model", target)
		if pool.name == "draft" {
			flags = append(flags, "--spec-draft-model", draft)
		}
		url := harness.StartLlama(t, flags...).URL
		// This puts the template's system prompt in the slot, as every later request finds it.
		if _, err := ask(t.Context(), url, request("Hello.", 8), nil); err != nil {
			t.Fatal(err)
		}
		config += fmt.Sprintf("  - {name: %s, backends: [{url: %q, device: cpu}]}\n", pool.name, url)
		upstream += fmt.Sprintf("server %s; ", strings.TrimPrefix(url, "http://"))
	}
	return fleet{startGateway(t, config), startNginx(t, upstream)}
}

// startGateway stands in for [harness.Serve], whose binary has the race detector.
func startGateway(t *testing.T, config string) *harness.Gateway {
	listen, admin := harness.FreeAddr(t), harness.FreeAddr(t)
	file := write(t, "draftgate.yaml", fmt.Sprintf("listen: %s\nadmin: {listen: %q}\n%s", listen, admin, config))
	cmd := exec.Command(filepath.Join(*programs, "draftgate"), "serve", "--config", file)
	g := &harness.Gateway{Process: harness.Start(t, "draftgate", cmd), URL: "http://" + listen, AdminURL: "http://" + admin}
	g.AwaitHTTP(t, g.AdminURL+"/api/status")
	for _, b := range g.Status(t).Backends() {
		g.AwaitState(t, b.URL, "up")
	}
	return g
}

// With no master process, killing nginx leaves no worker behind, and nginx
// changes no user. Under root it still looks up a group, "nobody" unless told.
const nginxConfig = `daemon off; master_process off; user root; pid nginx.pid; error_log stderr;
events {}
http {
	access_log off;
	client_body_temp_path body; proxy_temp_path proxy;
	fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
	upstream fleet { least_conn; %s}
	server {
		listen %s;
		location / { proxy_pass http://fleet; proxy_http_version 1.1; proxy_buffering off; }
	}
}`

func startNginx(t *testing.T, upstream string) (url string) {
	addr := harness.FreeAddr(t)
	file := write(t, "nginx.conf", fmt.Sprintf(nginxConfig, upstream, addr))
	cmd := exec.Command(harness.Tool(t, "nginx"), "-e", "stderr", "-p", filepath.Dir(file), "-c", file)
	harness.Start(t, "nginx", cmd).AwaitHTTP(t, "http://"+addr+"/health")
	return "http://" + addr
}

func write(t *testing.T, name, text string) (path string) {
	path = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
