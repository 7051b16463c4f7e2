package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFromBackends(t *testing.T) {
	s, err := FromBackends([]string{"speed=a:1", "b:1", "Speed=c:1", "baseline=d:1", "http://e:1/?k=v"}, "", ":0")
	if err == nil || !strings.HasPrefix(err.Error(), "--admin-listen: beyond loopback") {
		t.Fatalf("got %v, %v; want the open admin port refused", s, err)
	}
	s, err = FromBackends([]string{"speed=a:1", "b:1", "Speed=c:1", "baseline=d:1", "http://e:1/?k=v"}, "", "[::1]:0")
	if err != nil {
		t.Fatal(err)
	}
	got := []string{fmt.Sprint(s.Listen, " ", s.Admin.Listen, " ", s.Models[0].Name, s.Models[0].Aliases)}
	for _, p := range s.Models[0].Pools {
		for _, b := range p.Backends {
			got = append(got, fmt.Sprintf("%s %q %d %s", p.Name, p.Role, p.Depth, b.ID))
		}
	}
	want := []string{
		"127.0.0.1:8400 [::1]:0 default[*]",
		`speed "speed" -1 http://a:1`,
		`speed "speed" -1 http://c:1`,
		`backend-2 "" -1 http://b:1`,
		`baseline "baseline" 0 http://d:1`,
		`backend-5 "" -1 http://e:1`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestBadFlags(t *testing.T) {
	_, err := FromBackends([]string{"sped=a:1", "speed=", "http://a:1/v1", "8080", "speed:http://b:1", "b:1,c:1"}, "nowhere", "")
	want := `--backend #1: unknown role "sped"; did you mean "speed"?
--backend #2: missing or empty; write the server's address, such as http://127.0.0.1:8080
--backend #3: "http://a:1/v1" repeats --backend #1; list a backend once for each model
--backend #4: "8080" has no host; write http://127.0.0.1:PORT
--backend #5: "speed:http://b:1" is not a URL; write http://host:port
--backend #6: "b:…" is not a URL; write http://host:port
--listen: "nowhere" is not an address; write host:port, such as 127.0.0.1:8400`
	if diff := cmp.Diff(want, fmt.Sprint(err)); diff != "" {
		t.Error(diff)
	}
}

func TestURLForms(t *testing.T) {
	tests := []struct{ text, shown, secret string }{
		{"gpu:8080", "http://gpu:8080", ""},
		{"http://gpu:8080/", "http://gpu:8080", ""},
		{"http://GPU:8080/v1", "http://gpu:8080", ""},
		{"http://gpu:80/v1/", "http://gpu", ""},
		{"gpu:8080/v1/chat/completions", "http://gpu:8080", ""},
		{"https://gpu/team/v1", "https://gpu/team", ""},
		{"https://gpu/a%2Fb/v1", "https://gpu/a%2Fb", ""},
		{"https://gpu/apiv1", "https://gpu/apiv1", ""},
		{"[::1]:8080", "http://[::1]:8080", ""},
		{"https://u:p%2Fw@gpu/v1?key=k", "https://gpu", "https://u:p%2Fw@gpu?key=k"},
		{"u:pw@gpu:1", "http://gpu:1", "http://u:pw@gpu:1"},
	}
	for _, tt := range tests {
		s, err := FromBackends([]string{tt.text}, "", "")
		if err != nil {
			t.Errorf("%s: %v", tt.text, err)
			continue
		}
		if tt.secret == "" {
			tt.secret = tt.shown
		}
		if b := s.Models[0].Pools[0].Backends[0]; b.ID != tt.shown || b.URL != tt.shown || b.SecretURL.String() != tt.secret {
			t.Errorf("%s: got %+v", tt.text, b)
		}
	}
}

func TestCredentialsStayOutOfErrors(t *testing.T) {
	for _, spec := range []string{
		"ftp://u:hunter2@h", "http://u:hunter2%@h", "http://u:1/hunter2@h", "http://u:1#hunter2@h", "http://u:1?hunter2@h",
		"u:hunter2@h:99999", "http://h:x/?key=hunter2", "http://h:x/?a=b@c&key=hunter2", "hunter2@", "u:p@hunter2?x@h", "http://u:hunter2", "u:hunter2",
	} {
		if _, err := FromBackends([]string{spec}, "", ""); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error is %v", spec, err)
		}
	}
}

func TestSecretThatSlipsIntoAKeyStaysOutOfErrors(t *testing.T) {
	const models = "models: [{name: m, pools: [{name: p, backends: [localhost:1]}]}]\n"
	for _, text := range []string{
		models + "keys: [sk-hunter2: 1]",
		models + "keys: [{name: a, key:hunter2}]",
		models + "admin: {token:hunter2}",
		models + "state: {redis: {password:hunter2}}",
		"models: [{name: m, pools: [{name: p, backends: [{url: localhost:1, api_key:hunter2}]}]}]",
	} {
		if _, err := Parse("f.yaml", []byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
