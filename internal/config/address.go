package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/draftgate/draftgate/internal/textfile/yamldoc"
)

var (
	// apiPath is what people copy from an SDK's base URL or a curl command.
	apiPath  = regexp.MustCompile(`(?i)/v1(/chat/completions|/completions|/models)?$`)
	hostName = regexp.MustCompile(`^[\pL\d_.-]+$`)
)

// parseURL reads an http or https URL, and gives each server one spelling. Its
// errors never quote the text, which may hold a password.
func parseURL(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	// An unescaped / ? or # in a password pushes the rest of it out of u.User.
	case strings.Contains(text, "@") && (err != nil || u.User == nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@")):
		return nil, errors.New("is not a URL; write http://user:password@host:port, and percent-encode any other @, and % / ? or # in the password")
	case err != nil || !validHost(u.Hostname()) || strings.HasSuffix(u.Host, ":") || strings.ContainsAny(text, " \t"):
		return nil, errors.New("is not a URL; write http://host:port")
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("has an unknown scheme; use http or https")
	case u.Port() != "" && (!validPort(u.Port()) || u.Port() == "0"):
		return nil, errors.New("has an impossible port; use one from 1 to 65535")
	case strings.Trim(u.Host, "0123456789") == "":
		return nil, errors.New("has no host; write http://127.0.0.1:PORT")
	}
	u.Host = strings.ToLower(withoutDefaultPort(u))
	u.Fragment, u.RawFragment = "", ""
	return u, nil
}

func withoutDefaultPort(u *url.URL) string {
	return strings.TrimSuffix(u.Host, map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
}

// setURL locates a backend, and reads how its connections are secured. Its Model
// must be set first.
func (l *loader) setURL(b *Backend, address, tls yamldoc.Value) {
	text := required(address, "write the server's address, such as http://127.0.0.1:8080")
	if text = l.readBackendTLS(b, tls, text); text == "" {
		return
	}
	if err := b.locate(text); err != nil {
		address.Errorf("%s %v", address, err)
	}
}

func (b *Backend) locate(text string) error {
	u, err := parseURL(text)
	if err != nil {
		return err
	}
	base := func(path string) string {
		return strings.TrimRight(apiPath.ReplaceAllString(strings.TrimRight(path, "/"), ""), "/")
	}
	u.Path, u.RawPath = base(u.Path), base(u.RawPath)
	b.SecretURL = u
	b.URL = (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
	b.ID = b.URL
	if b.Model != "" {
		b.ID += "#" + b.Model
	}
	return nil
}

// BackendIDs returns the IDs of the pools' backends at a URL, which may be
// spelled in any way that the file allows. "URL#MODEL" picks one of several.
func (s *Settings) BackendIDs(text string) (ids []string, err error) {
	for _, m := range s.Models {
		for _, b := range m.Servers() {
			if b.SecretURL == nil && (b.ID == text || b.URL == text) { // a child process
				return []string{b.ID}, nil
			}
		}
	}
	var wanted Backend
	text, wanted.Model, _ = strings.Cut(text, "#")
	if err := wanted.locate(text); err != nil {
		return nil, fmt.Errorf("the backend's address %w", err)
	}
	// An address without a scheme may be that of a backend with tls.
	secure := wanted
	if !strings.Contains(text, "://") {
		_ = secure.locate("https://" + text) // It is valid under either scheme.
	}
	for _, m := range s.Models {
		for _, b := range m.Servers() {
			named := func(id string) bool { return id == b.ID || id == b.URL }
			if (named(wanted.ID) || named(secure.ID)) && !slices.Contains(ids, b.ID) {
				ids = append(ids, b.ID)
			}
		}
	}
	return ids, nil
}

const (
	openToAll = " is open beyond loopback with no client keys; anyone who can reach it can use the models"
	// defaultUnready applies beyond loopback, where a load balancer is likely.
	// It is half of the time that docker stop allows.
	defaultUnready = 5 * time.Second
)

// readListeners reads both ports' addresses, once the keys and the admin token
// are known. It reports whether the admin port lacks a token that it needs.
func (l *loader) readListeners(client, admin yamldoc.Value) (needsToken bool) {
	l.Listen = readListen(client, l.Listen)
	l.Admin.Listen = readListen(admin, l.Admin.Listen)

	host, port, _ := net.SplitHostPort(l.Listen) // both are valid by now
	adminHost, adminPort, _ := net.SplitHostPort(l.Admin.Listen)
	overlap := host == adminHost || everyInterface(host) || everyInterface(adminHost)
	if overlap && port == adminPort && port != "0" {
		admin.Errorf("the admin port and the client port are both %s; give each its own", port)
	}
	if !loopback(host) {
		l.Timeouts.Unready = defaultUnready
		if len(l.Keys) == 0 {
			client.Warnf("%s"+openToAll, l.Listen)
		}
	}
	return !loopback(adminHost) && l.Admin.Token == ""
}

func readListen(v yamldoc.Value, fallback string) string {
	text := strings.TrimSuffix(strings.TrimPrefix(cmp.Or(v.Text(), fallback), "http://"), "/")
	if validPort(text) {
		return "127.0.0.1:" + text
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil || !validPort(port) || host != "" && !validHost(host) {
		v.Errorf("%s is not an address; write host:port, such as %s", v, fallback)
		return fallback
	}
	return net.JoinHostPort(strings.ToLower(host), port)
}

func validPort(port string) bool {
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil
}

func validHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || hostName.MatchString(host)
}

func loopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

func everyInterface(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "" || err == nil && ip.IsUnspecified()
}
