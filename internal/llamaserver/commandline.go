package llamaserver

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A commandLine is the settings of one child, with at most one for each option.
// Its methods name options by a long name without the dashes.
type commandLine struct {
	program  *Program
	settings []setting
}

// commandLine returns the user's settings for a model.
func (s *Settings) commandLine(model string) *commandLine {
	c := &commandLine{program: s.program}
	for _, next := range s.list {
		if next.model == "" || next.model == model {
			c.remove(func(o *option) bool { return o == next.option })
			c.settings = append(c.settings, next)
		}
	}
	return c
}

func (c *commandLine) clone() *commandLine {
	return &commandLine{program: c.program, settings: slices.Clone(c.settings)}
}

func (c *commandLine) remove(match func(*option) bool) {
	c.settings = slices.DeleteFunc(c.settings, func(s setting) bool { return match(s.option) })
}

func (c *commandLine) lookUp(name string) (setting, bool) {
	at := slices.IndexFunc(c.settings, func(s setting) bool { return s.option.isNamed("--" + name) })
	if at < 0 {
		return setting{}, false
	}
	return c.settings[at], true
}

// has reports whether the option has a setting, even an empty one.
func (c *commandLine) has(name string) bool {
	_, found := c.lookUp(name)
	return found
}

func (c *commandLine) value(name string) string {
	s, _ := c.lookUp(name)
	return s.value
}

// number returns zero for an option that is not set to a positive number.
func (c *commandLine) number(name string) int {
	n, _ := strconv.Atoi(c.value(name))
	return max(n, 0)
}

// choose sets an option, unless it has been set or the program doesn't have it.
func (c *commandLine) choose(name string, value any) {
	if o := c.program.option(name); o != nil && !c.has(name) {
		c.settings = append(c.settings, setting{option: o, value: fmt.Sprint(value)})
	}
}

func (c *commandLine) arguments() (arguments []string) {
	for _, s := range c.settings {
		arguments = append(arguments, s.arguments()...)
	}
	return arguments
}

// digest is equal for the same settings in any order. The options that name files
// count by the files' identities, which the caller gives, so a file may be moved.
func (c *commandLine) digest(identities map[string]string) string {
	var lines []string
	for _, s := range c.settings {
		value, isFile := identities[s.value]
		if !isFile {
			value = s.value
		}
		if !s.option.isNamed("--alias") {
			lines = append(lines, longName(s.option.names)+"="+value)
		}
	}
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	return fmt.Sprintf("%x", sum[:8])
}
