package gateway

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/draftgate/draftgate/internal/openai"
)

const exposedHeaders = headerRequestID + ", " + headerPool + ", " + headerCategory + ", " + headerReason + ", " + headerRetryAfter +
	", Retry-After-Ms, X-Ratelimit-Limit-Requests, X-Ratelimit-Remaining-Requests, X-Ratelimit-Reset-Requests" +
	", X-Ratelimit-Limit-Tokens, X-Ratelimit-Remaining-Tokens, X-Ratelimit-Reset-Tokens"

// cors lets pages from the configured origins call the gateway. What a backend
// says on the matter is dropped; see copyReplyHeader.
func (g *Gateway) cors(c *gin.Context) {
	origins := g.config.Load().CORSOrigins
	h := c.Writer.Header()
	if len(origins) > 0 {
		h.Add("Vary", "Origin")
	}
	origin := c.Request.Header.Get("Origin")
	if origin == "" {
		return
	}
	allowed := slices.ContainsFunc(origins, func(o string) bool { return o == "*" || strings.EqualFold(o, origin) })
	if allowed {
		h.Set("Access-Control-Allow-Origin", origin)
		h.Set("Access-Control-Expose-Headers", exposedHeaders)
	}
	if c.Request.Method != http.MethodOptions || c.Request.Header.Get("Access-Control-Request-Method") == "" {
		return
	}
	if !allowed {
		fail(c, &openai.Error{Status: http.StatusForbidden, Code: "origin_not_allowed",
			Message: fmt.Sprintf("the origin %.128q is not in cors.origins", origin)})
		return
	}
	// Each SDK sends headers of its own, so no fixed list would do.
	if asked := c.Request.Header.Values("Access-Control-Request-Headers"); len(asked) > 0 {
		h.Set("Access-Control-Allow-Headers", strings.Join(asked, ", "))
	}
	h.Add("Vary", "Access-Control-Request-Headers")
	h.Set("Access-Control-Allow-Methods", "GET, HEAD, POST, DELETE")
	h.Set("Access-Control-Max-Age", "600")
	c.AbortWithStatus(http.StatusNoContent)
}
