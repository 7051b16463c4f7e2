package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker, in archives and images.
var release string

// version falls back on what Go derives from the module or the git checkout.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

// newVersionCommand also gives root the --version flag, which prints the same.
func newVersionCommand(root *cobra.Command) *cobra.Command {
	root.Version = fmt.Sprintf("%s %s %s/%s", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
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
