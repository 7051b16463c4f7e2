package gateway

import (
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"
)

type modelEntry struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
}

func (g *Gateway) modelEntry(name string) modelEntry {
	return modelEntry{ID: name, Object: "model", Created: g.started.Unix(), OwnedBy: "draftgate"}
}

// listModels lists aliases too, since some clients offer only what is listed.
func (g *Gateway) listModels(c *gin.Context) {
	entries := []modelEntry{}
	for _, m := range g.config.Load().Plan.Models {
		entries = append(entries, g.modelEntry(m.Name))
		for _, alias := range m.Aliases {
			if alias != "*" {
				entries = append(entries, g.modelEntry(alias))
			}
		}
	}
	c.JSON(http.StatusOK, gin.H{"object": "list", "data": entries})
}

func (g *Gateway) showModel(c *gin.Context) {
	name := strings.TrimPrefix(c.Param("id"), "/")
	if name == "" {
		g.listModels(c)
		return
	}
	if _, _, err := g.config.Load().Plan.Resolve(name); err != nil {
		fail(c, refusal(err))
		return
	}
	c.JSON(http.StatusOK, g.modelEntry(name))
}
