package yamldoc

import (
	"github.com/dustin/go-humanize"
	"gopkg.in/yaml.v3"
)

// maxNodes bounds a document with its aliases written out, as a few lines of
// them can stand for billions of values.
const maxNodes = 200_000

// checkSize records an error if the document is too large to walk.
func (d *Doc) checkSize() {
	const nodes = "YAML nodes (keys, values, lists and mappings)"
	limit := humanize.Comma(maxNodes)
	count := nodeCount{expanded: map[*yaml.Node]int{}}
	expanded := 0
	for _, root := range d.Node.Content {
		expanded += count.visit(root)
	}
	switch {
	case count.cycle != nil:
		d.errors = append(d.errors, d.problem(count.cycle.Line, "", "this alias is inside the value that it names; remove it"))
	case count.written > maxNodes:
		d.Root().Errorf("the file has %s %s, and the limit is %s; remove some entries", humanize.Comma(count.written), nodes, limit)
	case expanded > maxNodes:
		d.Root().Errorf("with its aliases written out, the file passes the limit of %s %s; write fewer aliases", limit, nodes)
	}
}

// A nodeCount measures a document in one pass.
type nodeCount struct {
	written  int64              // the nodes in the file, with an alias as one
	expanded map[*yaml.Node]int // the size of each anchored node, which comes before its aliases
	cycle    *yaml.Node         // an alias inside its own anchor
}

// unfinished is the size of a node whose content is still being counted.
const unfinished = -1

// visit returns the number of nodes that n stands for, or maxNodes+1 if that is less.
func (c *nodeCount) visit(n *yaml.Node) int {
	c.written++
	if n.Alias != nil {
		if c.expanded[n.Alias] == unfinished {
			c.cycle = n
		}
		return max(c.expanded[n.Alias], 1)
	}
	if n.Anchor != "" {
		c.expanded[n] = unfinished
	}
	size := 1
	for _, child := range n.Content {
		size = min(size+c.visit(child), maxNodes+1)
	}
	if n.Anchor != "" {
		c.expanded[n] = size
	}
	return size
}
