package gateway

import (
	"crypto/sha256"

	lru "github.com/hashicorp/golang-lru/v2"
)

// maxHoldings bounds the table at some 15 MB.
const maxHoldings = 1 << 16

// A holding says where a stored response or conversation is, and whose.
type holding struct {
	backend, model string
	// owner is the name of the key that made it. It is empty without keys, and for
	// one that was found by asking: the finder must not shut out the maker.
	owner string
}

// holders is the table of the latest holdings. Its keys are hashes of paths, which
// clients can make as long as they like.
type holders struct {
	table *lru.Cache[[sha256.Size]byte, holding]
}

func newHolders(size int) holders {
	table, _ := lru.New[[sha256.Size]byte, holding](size) // It fails only for a size under 1.
	return holders{table}
}

func (h holders) get(path string) (holding, bool) { return h.table.Get(sha256.Sum256([]byte(path))) }

// add leaves a known holding as it is, so that naming an ID never takes it over.
func (h holders) add(path string, held holding) {
	h.table.ContainsOrAdd(sha256.Sum256([]byte(path)), held)
}
