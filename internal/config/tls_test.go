package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/draftgate/draftgate/internal/certs/certstest"
)

// certificateFolder holds the pairs a, b and expired, and a's in other forms.
func certificateFolder(t *testing.T) string {
	t.Helper()
	dir, a := t.TempDir(), certstest.New(t)
	a.Write(t, filepath.Join(dir, "a"))
	certstest.New(t).Write(t, filepath.Join(dir, "b"))
	certstest.Until(t, time.Date(2020, 1, 2, 0, 0, 0, 0, time.UTC)).Write(t, filepath.Join(dir, "expired"))
	both := slices.Concat(a.KeyPEM, a.CertPEM)
	for name, text := range map[string][]byte{
		"both.pem":    both,
		"windows.pem": []byte("\uFEFF" + strings.ReplaceAll(string(both), "\n", "\r\n")),
		"a.der":       a.Leaf.Raw,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func withBackend(fields string) string {
	return "models: {name: m, pools: {name: p, backends: {" + fields + "}}}\n"
}

func TestTLSMistakesAreNamed(t *testing.T) {
	dir := certificateFolder(t)
	for text, want := range map[string]string{
		minimal + "tls: true":                                            "tls: a port needs a certificate",
		minimal + "tls: {cert_file: '', key_file: ''}":                   "tls: names no files",
		minimal + "tls: {cert_file: a.crt}":                              "tls: has only one of the two files",
		minimal + "tls: {cert_file: a.crt, key_file: b.key}":             "b.key: private key does not match",
		minimal + "tls: {cert_file: a.key, key_file: a.crt}":             "may have been switched",
		minimal + "tls: {cert_file: a.der, key_file: a.key}":             "failed to find any PEM data",
		minimal + "tls: {cert_file: a.crt, key_file: '-----BEGIN hush'}": "tls.key_file: holds PEM text",
		minimal + "admin: {tls: {cert_file: c.crt, key_file: a.key}}":    "admin.tls.cert_file: open ",
		withBackend("url: 'http://gpu0', tls: {ca_file: a.crt}"):         "tls: does nothing for an http:// URL",
		withBackend("url: 'https://gpu0', tls: false"):                   "tls: is off, but the URL is https://",
		withBackend("url: gpu0, tls: {ca_file: a.key}"):                  "tls.ca_file: holds no certificate",
	} {
		_, err := Parse(filepath.Join(dir, "g.yaml"), []byte(text))
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "\n") || strings.Contains(got, "hush") {
			t.Errorf("%s\ngave %v\nwant one error with %q", text, err, want)
		}
	}
}

func TestTLSSettings(t *testing.T) {
	dir := certificateFolder(t)
	parse := func(text string) *Settings {
		t.Helper()
		s, err := Parse(filepath.Join(dir, "g.yaml"), []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	a := parse(minimal + "tls: {cert_file: a.crt, key_file: a.key}")
	for _, name := range []string{"both.pem", "windows.pem"} {
		same := parse(minimal + fmt.Sprintf("tls: {cert_file: %[1]s, key_file: %[1]s}", name))
		if changes := same.Changes(a); changes != nil || same.TLSDigest != a.TLSDigest {
			t.Errorf("%s was read as another certificate: %q", name, changes)
		}
	}

	expired := parse(minimal + "tls: {cert_file: expired.crt, key_file: expired.key}")
	if got := fmt.Sprint(expired.Warnings, expired.Changes(a)); !strings.Contains(got, "expired on 2020-01-02") || !strings.Contains(got, "(expires 2020-01-02)") {
		t.Errorf("an expired certificate gave %s", got)
	}
	if held, restart := a.Over(parse(minimal)); held.TLS != nil || !slices.Equal(restart, []string{"tls"}) {
		t.Errorf("turning tls on asks for a restart for %q", restart)
	}

	s := parse(withBackend("url: 'gpu0:8443', tls: true"))
	if ids, err := s.BackendIDs("gpu0:8443"); !slices.Equal(ids, []string{"https://gpu0:8443"}) {
		t.Errorf("an address with tls and no scheme is found as %q, %v", ids, err)
	}
}
