package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/draftgate/draftgate/internal/openai"
	"github.com/draftgate/draftgate/router"
)

// Stored state goes by the path at which its holder serves it.
const (
	responsesPath     = "/v1/responses/"
	conversationsPath = "/v1/conversations/"
)

// searchLimit is how long a backend has to say whether it holds an ID.
const searchLimit = 5 * time.Second

// plainID matches the IDs that are safe to put in a backend's URL.
var plainID = regexp.MustCompile(`^[\w-][\w.:=+-]{0,511}$`)

// storedQuery are the parameters of the routes for stored responses. As with
// headers, anything else may be a credential.
var storedQuery = []string{"after", "before", "include", "include[]", "include_obfuscation", "limit", "order", "starting_after", "stream"}

var (
	errNotHeld  = errors.New("no backend says that it holds the ID")
	errNotYours = errors.New("the ID is another key's")
)

// notStored is the same for an ID that doesn't exist as for another key's.
func notStored(status int, code, param, id string) error {
	return &openai.Error{Status: status, Code: code, Param: param, Message: fmt.Sprintf("no backend holds %.128q for this API key and model", id)}
}

// findStored sends a request that refers to stored state to its holder. If none
// is found the backends get to judge, as some store responses but won't show them.
func (x *exchange) findStored(req *router.Request) error {
	if x.endpoint != openai.Responses {
		return nil
	}
	for _, ref := range [...]struct{ path, id, param, code string }{
		{conversationsPath, x.request.Conversation, "conversation", "conversation_not_found"},
		{responsesPath, x.request.PreviousResponseID, "previous_response_id", "previous_response_not_found"},
	} {
		if ref.id == "" {
			continue
		}
		serves := func(m member) bool { return m.model == req.Model }
		held, err := x.locate(ref.path, ref.id, serves)
		switch {
		case x.ctx.Err() != nil:
			return context.Cause(x.ctx)
		case errors.Is(err, errNotYours):
			return notStored(http.StatusBadRequest, ref.code, ref.param, ref.id)
		case err != nil:
			continue
		case !slices.ContainsFunc(members(x.config.Plan), func(m member) bool { return serves(m) && m.ID == held.backend }):
			return notStored(http.StatusBadRequest, ref.code, ref.param, ref.id)
		}
		req.Backend = held.backend
	}
	return nil
}

// noteStored remembers which backend holds the reply.
func (a *attempt) noteStored(scanner *openai.ReplyScanner) {
	if a.endpoint != openai.Responses {
		return
	}
	// Its IDs would push out those that have an owner to guard, and tie a
	// conversation to a backend that holds nothing of it.
	if b := a.backend(a.lease.Backend); b != nil && b.StoresNothing() {
		return
	}
	held := holding{backend: a.lease.Backend, model: a.model, owner: a.keyName()}
	if id := scanner.Reply().ID; id != "" {
		a.holders.add(responsesPath+id, held)
	}
	if a.request != nil && a.request.Conversation != "" {
		a.holders.add(conversationsPath+a.request.Conversation, held)
	}
}

// serveStored returns the handler of a route under /v1/responses/{id}.
func (g *Gateway) serveStored(action string) gin.HandlerFunc {
	return func(c *gin.Context) {
		g.handle(c.Writer, c.Request, openai.Responses, responsesPath+"{id}"+action, func(x *exchange) error {
			return x.relayStored(c.Request, c.Param("id"), action)
		})
	}
}

func (x *exchange) relayStored(r *http.Request, id, action string) error {
	if err := x.bill.spend(time.Now(), x.client.Header(), 0); err != nil {
		return err
	}
	held, err := x.locate(responsesPath, id, func(m member) bool { return x.bill.key.May(m.model) })
	if errors.Is(err, errNotHeld) || errors.Is(err, errNotYours) || err == nil && (!plainID.MatchString(id) || x.backend(held.backend) == nil) {
		return notStored(http.StatusNotFound, "response_not_found", "", id)
	} else if err != nil {
		return err
	}
	x.model, x.record.Model = held.model, held.model

	path, asked, query := responsesPath+id+action, r.URL.Query(), url.Values{}
	for _, name := range storedQuery {
		if asked.Has(name) {
			query[name] = asked[name]
		}
	}
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	reply, err := x.askDirect(x.ctx, x.backend(held.backend), r.Method, path, x.backendHeader(), nil)
	if err != nil {
		return err
	}
	defer reply.close()
	reply.relay()
	return nil
}

// locate finds the holder of an ID in the table, or else by asking the backends
// that among admits. The table lacks what came before a restart, or through
// another replica.
func (x *exchange) locate(path, id string, among func(member) bool) (holding, error) {
	held, known := x.holders.get(path + id)
	switch key := x.bill.key; {
	case known && key != nil && held.owner != "" && held.owner != key.Name:
		return holding{}, errNotYours
	case known && key.May(held.model):
		return held, nil
	case !plainID.MatchString(id):
		return holding{}, errNotHeld
	}
	held, err := x.search(path, id, x.keepers(among))
	if err == nil {
		x.holders.add(path+id, held)
	}
	return held, err
}

// keepers lists, once each, the running backends that may store responses.
func (x *exchange) keepers(among func(member) bool) (keepers []member) {
	statuses := x.backendStatuses()
	for _, m := range members(x.config.Plan) {
		state, b := statuses[m.ID].State, x.backend(m.ID)
		if (state == router.Up || state == router.Draining) && b != nil && among(m) && !b.StoresNothing() {
			keepers = append(keepers, m)
			delete(statuses, m.ID)
		}
	}
	return keepers
}

// search asks the keepers at once, and takes the first that has id.
func (x *exchange) search(path, id string, keepers []member) (holding, error) {
	ctx, cancel := context.WithTimeout(x.ctx, searchLimit)
	defer cancel()
	statuses := make([]int, len(keepers)) // zero for no answer
	var asking sync.WaitGroup
	for i, m := range keepers {
		asking.Go(func() {
			if statuses[i] = x.askFor(ctx, m, path, id); statuses[i] == http.StatusOK {
				cancel()
			}
		})
	}
	asking.Wait()

	switch i := slices.Index(statuses, http.StatusOK); {
	case i >= 0:
		return holding{backend: keepers[i].ID, model: keepers[i].model}, nil
	case x.ctx.Err() != nil:
		return holding{}, context.Cause(x.ctx)
	case slices.Contains(statuses, 0), slices.Contains(statuses, http.StatusServiceUnavailable):
		return holding{}, unavailable("a backend that may hold the response did not answer")
	}
	return holding{}, errNotHeld
}

// askFor returns a keeper's status for an ID, or zero if it gave no answer. Some
// servers answer 200 on any path, so that counts only if the body has the ID.
func (x *exchange) askFor(ctx context.Context, keeper member, path, id string) int {
	reply, err := x.askDirect(ctx, x.backend(keeper.ID), http.MethodGet, path+id, x.backendHeader(), nil)
	if err != nil {
		return 0
	}
	defer reply.close()
	if reply.StatusCode != http.StatusOK {
		return reply.StatusCode
	}
	scanner := openai.NewReplyScanner(openai.Responses, false, 1)
	_, err = io.Copy(scanner, reply)
	switch {
	case scanner.Reply().ID == id:
		return http.StatusOK
	case err != nil:
		return 0
	}
	return http.StatusNotFound
}
