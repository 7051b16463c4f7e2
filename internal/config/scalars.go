package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/draftgate/draftgate/internal/textfile/yamldoc"
)

var variable = regexp.MustCompile(`^\$\{([A-Za-z_]\w*)(:-([^{}]*))?\}`)

// expand replaces ${VAR} and ${VAR:-default}, and turns $${ into ${. Unlike
// os.Expand it leaves any other $ alone, as passwords hold them, and it refuses
// an unset variable, which could otherwise turn a key into no key.
func expand(text string, lookup func(string) (string, bool)) (string, error) {
	var out strings.Builder
	for {
		start := strings.Index(text, "${")
		if start < 0 {
			return out.String() + text, nil
		}
		out.WriteString(text[:start])
		if start > 0 && text[start-1] == '$' {
			out.WriteByte('{')
			text = text[start+2:]
			continue
		}
		m := variable.FindStringSubmatch(text[start:])
		if m == nil {
			return "", errors.New("malformed variable; write ${NAME} or ${NAME:-default}, or $${ for the characters themselves")
		}
		value, set := lookup(m[1])
		if hasDefault := m[2] != ""; hasDefault && value == "" {
			value = m[3]
		} else if !set {
			return "", fmt.Errorf("the variable %s is not set; set it, or write ${%[1]s:-default}", m[1])
		}
		out.WriteString(value)
		text = text[start+len(m[0]):]
	}
}

// Longer spellings come first, as the first match wins.
var durationUnits = strings.NewReplacer(" ", "",
	"milliseconds", "ms", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
	"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h",
	"days", "d", "day", "d", "weeks", "w", "week", "w")

// daysOrWeeks matches the units that time.ParseDuration lacks.
var daysOrWeeks = regexp.MustCompile(`[\d.]+[dw]`)

// ParseDuration reads a duration as a config has it, such as 90s, 2 hours, 1d12h or 4w.
func ParseDuration(text string) (time.Duration, error) {
	return time.ParseDuration(daysOrWeeks.ReplaceAllStringFunc(durationUnits.Replace(strings.ToLower(text)), inHours))
}

func inHours(text string) string {
	days, err := strconv.ParseFloat(text[:len(text)-1], 64)
	if err != nil {
		return text
	}
	if strings.HasSuffix(text, "w") {
		days *= 7
	}
	return fmt.Sprintf("%fh", 24*days)
}

// readDuration sets *d if the value is given.
func readDuration(v yamldoc.Value, d *time.Duration) {
	text := strings.TrimSpace(v.Text())
	if text == "" {
		return
	}
	parsed, err := ParseDuration(text)
	if err == nil && parsed >= 0 {
		*d = parsed
	} else if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 {
		// Other gateways read a bare number as seconds or as milliseconds.
		v.Errorf("%s has no unit; add ms, s, m or h, as in 30s", v)
	} else {
		v.Errorf("%s is not a duration; write one such as 500ms, 30s or 1h30m", v)
	}
}

// readSize sets *size if the value is given.
func readSize(v yamldoc.Value, size *int64) {
	text := v.Text()
	if text == "" {
		return
	}
	// ParseBytes drops commas, which would turn 1,5MB into 15MB.
	n, err := humanize.ParseBytes(text)
	if err != nil || strings.Contains(text, ",") || n < 1000 || n > 1<<40 {
		v.Errorf("%s is not a size from 1kB to 1TiB; write one such as 64MiB", v)
		return
	}
	*size = int64(n)
}

// required returns a value's text, which must not be empty.
func required(v yamldoc.Value, fix string) string {
	text := v.Line()
	if text == "" {
		v.Errorf("missing or empty; %s", fix)
	}
	return text
}

// claim records where a name first appears, and reports any later use of it.
func claim(seen map[string]string, name string, v yamldoc.Value, fix string) {
	if first, taken := seen[name]; taken {
		v.Errorf("%s repeats %s; %s", v, first, fix)
	} else if name != "" {
		seen[name] = v.Path()
	}
}
