package main

import (
	"bytes"
	"fmt"
	"log"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/draftgate/draftgate/internal/app"
	"github.com/draftgate/draftgate/internal/certs/certstest"
	"github.com/draftgate/draftgate/internal/config"
)

func TestCommandsReachPortsWithTLS(t *testing.T) {
	dir := t.TempDir()
	certstest.New(t).Write(t, filepath.Join(dir, "port"))
	file, authority := filepath.Join(dir, "draftgate.yaml"), filepath.Join(dir, "port.crt")
	save := func(listen, adminListen string) {
		mustWrite(t, file, fmt.Appendf(nil, `
listen: %s
tls: &files {cert_file: port.crt, key_file: port.key}
admin: {listen: %q, token: from-the-file, tls: *files}
models: {name: m, pools: {role: speed, backends: 127.0.0.1:1}}`, listen, adminListen))
	}
	save("127.0.0.1:0", "127.0.0.1:0")
	settings, err := config.Load(file)
	if err != nil {
		t.Fatal(err)
	}
	gateway, err := app.Start(t.Context(), settings, app.Options{ConfigFile: file})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = gateway.Shutdown(t.Context()) }) // No request is running.
	client, admin := gateway.Addr(), gateway.AdminAddr()
	save(client, admin)

	check := func(want string, args ...string) {
		t.Helper()
		var out bytes.Buffer
		root := newRootCommand()
		root.SetArgs(args)
		root.SetOut(&out)
		root.SetErr(&out)
		if err := root.ExecuteContext(t.Context()); !strings.Contains(fmt.Sprint(&out, err), want) {
			t.Errorf("%q gave %q and %v, want %q", args, &out, err, want)
		}
	}
	t.Setenv("DRAFTGATE_ADMIN_TOKEN", "")
	check("policy adaptive", "status", "--config", file)
	check("policy adaptive", "status", "--config", file, "--admin", admin)
	check("is in force", "reload", "--config", file)
	check("draining", "drain", "--wait", "--config", file, "127.0.0.1:1")
	check("down", "restore", "--config", file, "127.0.0.1:1")
	check("ok\n", "health", "--config", file)
	check("ok\n", "health", "--ca-file", authority, "https://"+client+"/healthz")
	check("give an https URL", "health", "http://"+client+"/healthz")

	t.Setenv("DRAFTGATE_ADMIN_TOKEN", "from-the-file")
	check("policy adaptive", "status", "--admin", "https://"+admin, "--ca-file", authority)
	check("certificate", "status", "--admin", "https://"+admin)
	check("write https://"+admin, "status", "--admin", admin)
	check("holds no certificate", "status", "--ca-file", file)
}

func TestLibraryLogQuotesNothing(t *testing.T) {
	var out bytes.Buffer
	library := log.New(libraryLog{slog.New(slog.NewTextHandler(&out, nil))}, "", 0)
	library.Printf("Unsolicited response received on idle HTTP channel starting with %q; err=%v", "a secret", nil)
	if got := out.String(); !strings.Contains(got, "Unsolicited response") || strings.Contains(got, "secret") {
		t.Errorf("the log has %q", got)
	}
}
