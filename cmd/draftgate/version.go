package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/version"
)

// newVersionCommand also gives root the --version flag, which prints the same.
func newVersionCommand(root *cobra.Command) *cobra.Command {
	root.Version = fmt.Sprintf("%s %s %s/%s", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	root.SetVersionTemplate("draftgate {{.Version}}\n")
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  draftgate version",
		Args:    cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintln(cmd.OutOrStdout(), "draftgate", root.Version)
		},
	}
}
