package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// guard admits operators, and keeps out web pages of other origins.
func (s *server) guard(next http.HandlerFunc) http.Handler {
	var origins http.CrossOriginProtection
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := s.gateway.Access().Token
		switch {
		case origins.Check(r) != nil:
			writeError(w, http.StatusForbidden, "a page on another origin can't use the admin port")
		case token == "" && !localHost(r.Host):
			// A page whose own name resolves to loopback would pass as the same origin.
			writeError(w, http.StatusForbidden, "without admin.token, the admin port answers only to localhost or an IP address")
		case token != "" && !bears(r, token):
			w.Header().Set("WWW-Authenticate", `Bearer realm="draftgate admin"`)
			writeError(w, http.StatusUnauthorized, "the admin token is missing or wrong; send it as Authorization: Bearer TOKEN")
		default:
			next(w, r)
		}
	})
}

func localHost(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil || strings.EqualFold(host, "localhost")
}

func bears(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Hashes have one length, so the comparison doesn't reveal the token's.
	want, got := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(strings.TrimSpace(given)))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(want[:], got[:]) == 1
}
