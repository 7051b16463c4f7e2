package gateway

import (
	"fmt"
	"net/http"
	"runtime/debug"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/draftgate/draftgate/internal/openai"
)

func (g *Gateway) routes() *gin.Engine {
	gin.SetMode(gin.ReleaseMode) // The default mode prints to standard output.
	e := gin.New()
	e.ForwardedByClientIP = false
	e.RedirectTrailingSlash = false
	e.HandleMethodNotAllowed = true
	e.Use(g.recoverPanic, setRequestID, g.cors)

	for endpoint := range openai.Endpoints {
		e.POST(endpoint.Path(), g.handler(endpoint))
	}
	e.GET(responsesPath+":id", g.serveStored(""))
	e.DELETE(responsesPath+":id", g.serveStored(""))
	e.POST(responsesPath+":id/cancel", g.serveStored("/cancel"))
	e.GET(responsesPath+":id/input_items", g.serveStored("/input_items"))
	read := []string{http.MethodGet, http.MethodHead}
	e.Match(read, "/v1/models", g.listModels)
	e.Match(read, "/v1/models/*id", g.showModel) // Names may hold slashes.
	e.Match(read, "/healthz", func(c *gin.Context) { c.JSON(http.StatusOK, gin.H{"status": "ok"}) })
	e.Match(read, "/readyz", g.ready)

	e.NoRoute(func(c *gin.Context) {
		fail(c, &openai.Error{Status: http.StatusNotFound, Code: "unknown_url", Message: fmt.Sprintf(
			"there is no route %.128q; an OpenAI client's base URL ends in /v1, as in /v1/chat/completions", c.Request.URL.Path)})
	})
	e.NoMethod(func(c *gin.Context) {
		fail(c, &openai.Error{Status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Message: fmt.Sprintf(
			"%.128q takes %s", c.Request.URL.Path, c.Writer.Header().Get("Allow"))})
	})
	return e
}

func (g *Gateway) handler(endpoint openai.Endpoint) gin.HandlerFunc {
	if !endpoint.OnlyCounts() {
		return func(c *gin.Context) { g.serve(c.Writer, c.Request, endpoint) }
	}
	return func(c *gin.Context) {
		g.handle(c.Writer, c.Request, endpoint, endpoint.Path(), func(x *exchange) error { return x.count(c.Writer, c.Request) })
	}
}

func (g *Gateway) ready(c *gin.Context) {
	switch {
	case g.stopping.Load():
		fail(c, &openai.Error{Status: http.StatusServiceUnavailable, Code: "shutting_down", Message: "the gateway is shutting down"})
	case !g.dispatcher.router.Ready():
		fail(c, &openai.Error{Status: http.StatusServiceUnavailable, Code: codeNoBackend, Message: "no backend is available"})
	default:
		c.JSON(http.StatusOK, gin.H{"status": "ok"})
	}
}

// recoverPanic stands in for gin's own, which swallows http.ErrAbortHandler and
// so lets a broken stream end as if it were whole.
func (g *Gateway) recoverPanic(c *gin.Context) {
	defer func() {
		p := recover()
		if p == nil {
			return
		}
		if p != http.ErrAbortHandler { //nolint:errorlint // net/http compares it the same way.
			g.log.Error("panic while serving", "request_id", c.Writer.Header().Get(headerRequestID), "panic", p, "stack", string(debug.Stack()))
			if !c.Writer.Written() {
				fail(c, &openai.Error{Status: http.StatusInternalServerError, Code: "internal_error", Message: "the gateway failed; its log has the cause"})
				return
			}
		}
		panic(http.ErrAbortHandler)
	}()
	c.Next()
}

// fail answers with an error of the gateway's own, in the envelope of the path.
func fail(c *gin.Context, e *openai.Error) {
	endpoint := openai.Chat
	if strings.HasPrefix(c.Request.URL.Path, openai.Messages.Path()) {
		endpoint = openai.Messages
	}
	c.Data(e.Status, jsonType, e.Body(endpoint))
	c.Abort()
}
