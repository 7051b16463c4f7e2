//go:build ignore

// Estimate reads chat requests, one a line, and prints the gateway's estimate of
// each prompt's tokens and its lower bound, which no API shows. The build tag
// keeps it out of the e2e module: it builds from the repository's root.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"

	"github.com/draftgate/draftgate/internal/openai"
)

func main() {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		req, err := openai.ScanRequest(openai.Chat, lines.Bytes())
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(req.PromptTokens, req.MinPromptTokens)
	}
	if err := lines.Err(); err != nil {
		log.Fatal(err)
	}
}
