package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/config"
)

func newCheckCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "check --config FILE",
		Short: "Validate a config file, and list every error",
		Long: `Check reads a config file and its catalogue as serve would, with the variables of
this environment. It contacts no backend. Warnings don't make it fail.`,
		Example: "  draftgate check --config deploy/examples/draftgate.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if (path == "") == (len(args) == 0) {
				return errors.New("name one file, with --config FILE")
			}
			if len(args) == 1 {
				path = args[0]
			}
			settings, err := config.Load(path)
			if err != nil {
				return listProblems(cmd.ErrOrStderr(), path, err)
			}
			printWarnings(cmd.ErrOrStderr(), settings.Warnings)
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s\n", path, countFleet(settings.Models))
			return err
		},
	}
	cmd.Flags().StringVarP(&path, "config", "c", "", "the config `FILE`")
	return cmd
}

func countFleet(models []config.Model) string {
	var pools, backends int
	for _, model := range models {
		pools += len(model.Pools)
		backends += len(model.Switchable)
		for _, pool := range model.Pools {
			backends += len(pool.Backends)
		}
	}
	return english.Plural(len(models), "model", "") + ", " + english.Plural(pools, "pool", "") + ", " +
		english.Plural(backends, "backend", "")
}

// listProblems prints a file's errors with nothing before their locations, so
// that editors can jump to them, and returns a summary.
func listProblems(w io.Writer, path string, err error) error {
	fmt.Fprintln(w, err)
	return fmt.Errorf("can't use %s: %s", path, english.Plural(strings.Count(err.Error(), "\n")+1, "error", ""))
}

func printWarnings(w io.Writer, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(w, "warning:", warning)
	}
}
