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
	var configFile string
	cmd := &cobra.Command{
		Use:   "token (FILE | --config FILE)",
		Short: "Print the admin token in a file, making one if there is no file",
		Long: `Token prints the token in FILE. If FILE doesn't exist, it first writes a random
token there, which only this user can read. Name the file as admin.token_file.

With --config it does that for the config's admin.token_file, or prints its admin.token.`,
		Example: "  export DRAFTGATE_ADMIN_TOKEN=$(draftgate token admin-token)",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			var token string
			switch {
			case (configFile == "") == (len(args) == 0):
				return errors.New("name a token's file, or else give --config FILE")
			case configFile == "":
				token, err = tokenInFile(args[0])
			default:
				token, err = tokenOfConfig(configFile)
			}
			if err == nil && !quiet {
				fmt.Fprintln(cmd.OutOrStdout(), token)
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "don't print the token, as where output is logged")
	cmd.Flags().StringVarP(&configFile, "config", "c", "", "find the token through the gateway's config `FILE`")
	return cmd
}

func tokenInFile(path string) (string, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if err := createToken(path); err != nil {
			return "", fmt.Errorf("creating %s: %w", path, err)
		}
	}
	return config.ReadToken(path)
}

func tokenOfConfig(path string) (string, error) {
	file, err := config.LoadAdminTokenFile(path)
	if err != nil {
		return "", err
	}
	if file != "" {
		return tokenInFile(file)
	}
	token, err := config.LoadAdminToken(path)
	if err == nil && token == "" {
		err = fmt.Errorf("%s has no admin token; set admin.token_file there", path)
	}
	return token, err
}

// createToken never replaces a file, so of two runs at once, both end up with the
// first one's token.
func createToken(path string) error {
	if err := textfile.Create(path, []byte(rand.Text()+"\n"), 0o600); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
