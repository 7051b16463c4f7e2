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
	key, err := g.authenticate(c.Writer, c.Request)
	if err != nil {
		fail(c, refusal(err))
		return
	}
	entries := []modelEntry{}
	for _, m := range g.config.Load().Plan.Models {
		if !key.May(m.Name) {
			continue
		}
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
	if err := g.checkModel(c, name); err != nil {
		fail(c, refusal(err))
		return
	}
	c.JSON(http.StatusOK, g.modelEntry(name))
}

func (g *Gateway) checkModel(c *gin.Context, name string) error {
	key, err := g.authenticate(c.Writer, c.Request)
	if err != nil {
		return err
	}
	model, _, err := g.config.Load().Plan.Resolve(name)
	if err == nil && !key.May(model) {
		return forbidden(model)
	}
	return err
}
