package faults

import (
	"io"
	"net"
	"strings"
	"testing"
)

func TestRedisOutage(t *testing.T) {
	each(t, map[string]bool{"absent": false, "never answers": true}, func(t *testing.T, accepts bool) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		if !accepts {
			listener.Close()
		}
		go func() {
			for {
				conn, err := listener.Accept()
				if err != nil {
					return
				}
				go func() {
					defer conn.Close()
					_, _ = io.Copy(io.Discard, conn) // until the gateway hangs up
				}()
			}
		}()

		backend := newMock(t, deep.serve)
		g := start(t, "state: {redis: 'redis://:open-sesame@"+listener.Addr().String()+"'}", fast(backend))
		want(t, "requests served at the start", g.traffic(20)["fast"], 20)
		eventually(t, "the status gives the cause", func() bool { return g.app.Status().State.RedisError != "" })
		want(t, "requests served later", g.traffic(20)["fast"], 20)
		g.wantIdle(backend)
		want(t, "replies learned from", g.code("fast").Samples, 40)

		status := g.get(g.adminURL("/api/status")).body
		want(t, "connected", g.app.Status().State.Connected, false)
		want(t, "the shutdown's error", g.stop(), nil)
		want(t, "warnings", strings.Count(g.log.String(), "sharing stopped"), 1)
		want(t, "the password shows", strings.Contains(status+g.log.String(), "open-sesame"), false)
	})
}
