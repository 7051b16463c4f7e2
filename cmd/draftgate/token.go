package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/textfile"
)

func newTokenCommand() *cobra.Command {
	var quiet bool
	cmd := &cobra.Command{
		Use:   "token FILE",
		Short: "Print the admin token in a file, making one if there is no file",
		Long: `Token prints the token in FILE. If FILE doesn't exist, it first writes a random
token there, which only this user can read. Name the file as admin.token_file.`,
		Example: "  export DRAFTGATE_ADMIN_TOKEN=$(draftgate token admin-token)",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := os.Lstat(args[0]); errors.Is(err, fs.ErrNotExist) {
				if err := createToken(args[0]); err != nil {
					return fmt.Errorf("creating %s: %w", args[0], err)
				}
			}
			token, err := config.ReadToken(args[0])
			if err == nil && !quiet {
				fmt.Fprintln(cmd.OutOrStdout(), token)
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "don't print the token, as where output is logged")
	return cmd
}

// createToken never replaces a file, so of two runs at once, both end up with the
// first one's token.
func createToken(path string) error {
	if err := textfile.Create(path, []byte(rand.Text()+"\n"), 0o600); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
