package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/fleet/process"
	"github.com/draftgate/draftgate/internal/history"
)

func newCheckCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "check --config FILE",
		Short: "Validate a config file, and list every error",
		Long: `Check reads a config file and its catalogue as serve and run would, with the
variables of this environment. It contacts no backend, and runs no command. Warnings
don't make it fail.`,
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
			warnings := slices.Concat(settings.Warnings, missingPrograms(path, settings.Models))
			// A lack of permission is only a warning, since the gateway may run as another user.
			if err := checkHistory(path, settings.History); errors.Is(err, history.ErrNotAFolder) {
				return listProblems(cmd.ErrOrStderr(), path, err)
			} else if err != nil {
				warnings = append(warnings, err.Error())
			}
			printWarnings(cmd.ErrOrStderr(), warnings)
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s\n", path, countFleet(settings.Models))
			return err
		},
	}
	cmd.Flags().StringVarP(&path, "config", "c", "", "the config `FILE`")
	return cmd
}

func checkHistory(path string, h config.History) error {
	if h.Dir == "" {
		return nil
	}
	if err := history.CheckDir(h.Dir); err != nil {
		return fmt.Errorf("%s: history.dir: %w; name a folder that the gateway may write to", path, err)
	}
	return nil
}

// missingPrograms gives warnings rather than errors, since the file may be meant
// for another machine.
func missingPrograms(path string, models []config.Model) (warnings []string) {
	for _, model := range models {
		for _, pool := range model.Pools {
			if pool.Command == nil {
				continue
			}
			if _, err := process.Find(pool.Command.Args[0], pool.Command.Dir); err != nil {
				warnings = append(warnings, fmt.Sprintf("%s: model %q, pool %q: %v", path, model.Name, pool.Name, err))
			}
		}
	}
	return warnings
}

func countFleet(models []config.Model) string {
	var pools, backends int
	for _, model := range models {
		pools += len(model.Pools)
		ids := map[string]bool{} // Pools may share a server.
		for _, server := range model.Servers() {
			ids[server.ID] = true
		}
		backends += len(ids)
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
