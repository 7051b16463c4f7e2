package gateway

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/draftgate/draftgate/internal/keys"
)

func TestWebPagesWithoutKeys(t *testing.T) {
	r := newRig(t, func(c *Config) { c.CORSOrigins = []string{"https://app.example"} }, good)
	for _, c := range []struct {
		name, host, origin, site string
		served                   bool
	}{
		{name: "a program, by any host name", host: "gpu.example:8400", served: true},
		{name: "a listed origin", host: "localhost:8400", origin: "https://app.example", site: "cross-site", served: true},
		{name: "a browser extension", host: "localhost:8400", origin: "chrome-extension://abc", site: "cross-site", served: true},
		{name: "a desktop app", host: "localhost:8400", origin: "tauri://localhost", served: true},
		{name: "a page behind the same HTTPS proxy", host: "upstream", origin: "https://chat.example", site: "same-origin", served: true},
		{name: "a page at the same IP address", host: "[2001:db8::1]:8400", origin: "http://[2001:db8::1]:8400", served: true},

		{name: "another site", host: "localhost:8400", origin: "https://other.example", site: "cross-site"},
		{name: "another port", host: "localhost:8400", origin: "http://localhost:3000", site: "same-site"},
		{name: "another IP address", host: "192.0.2.1:8400", origin: "http://192.0.2.2"},
		{name: "a sandboxed page", host: "192.0.2.1:8400", origin: "null"},
		{name: "a rebound name", host: "rebound.example:8400", origin: "http://rebound.example:8400"},
		{name: "a rebound name through a proxy", host: "127.0.0.1:8400", origin: "http://rebound.example"},
		{name: "an origin that is no URL", host: "localhost:8400", origin: "http://a b"},
	} {
		req := httptest.NewRequest(http.MethodPost, "http://"+c.host+chatPath, strings.NewReader(ask))
		req.Header.Set("Content-Type", "text/plain")
		req.Header.Set("Origin", c.origin)
		req.Header.Set("Sec-Fetch-Site", c.site)
		w, before := httptest.NewRecorder(), r.hits.Load()
		r.gateway.ServeHTTP(w, req)
		refused := w.Code == http.StatusForbidden && strings.Contains(w.Body.String(), "cors.origins")
		if reached := r.hits.Load() > before; reached != c.served || refused == c.served {
			t.Errorf("%s: reached the backend %t, and got %d %s", c.name, reached, w.Code, w.Body)
		}
	}
}

func TestKeyAdmitsAnyOrigin(t *testing.T) {
	r := newRig(t, nil, good)
	r.gateway.keys.Set(time.Now(), []keys.Key{{Name: "a", Key: "sk-a"}})
	r.chat(ask, "Origin", "http://chat.example", "Authorization", "Bearer sk-a").expect(t, http.StatusOK, wholeReply)
	r.chat(ask, "Origin", "http://chat.example").expectError(t, http.StatusUnauthorized, "invalid_api_key")
}
