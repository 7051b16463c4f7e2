package admin

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/draftgate/draftgate/profiles"
	"github.com/draftgate/draftgate/router"
)

func (s *server) decisions(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "50"))
	if err != nil || limit < 1 {
		writeError(w, http.StatusBadRequest, "limit must be a whole number, 1 or more")
		return
	}
	decisions := s.gateway.Decisions()
	if model := query.Get("model"); model != "" {
		decisions = slices.DeleteFunc(decisions, func(d router.Decision) bool { return d.Model != model })
	}
	writeJSON(w, http.StatusOK, map[string][]router.Decision{"decisions": decisions[:min(len(decisions), limit)]})
}

func (s *server) timeline(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	var category profiles.Category
	if err := category.UnmarshalText([]byte(query.Get("category"))); err != nil {
		writeError(w, http.StatusBadRequest, err.Error())
		return
	}
	span, err := time.ParseDuration(cmp.Or(query.Get("span"), "5m"))
	switch model := query.Get("model"); {
	case err != nil || span <= 0:
		writeError(w, http.StatusBadRequest, "span must be a duration, such as 5m, 1h or 24h")
	case model == "":
		writeError(w, http.StatusBadRequest, "name the model with model=NAME")
	default:
		writeJSON(w, http.StatusOK, s.gateway.Timeline().Chart(time.Now(), model, category, span))
	}
}
