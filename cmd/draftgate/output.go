package main

import (
	"encoding/json"
	"io"
)

// printJSON writes what a command's --json flag prints.
func printJSON(w io.Writer, v any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}
