package main

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/config"
	"github.com/draftgate/draftgate/internal/demo"
)

func newDemoCommand() *cobra.Command {
	var options demo.Options
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch the gateway route, fall back and recover; needs no GPU",
		Long: `Run the real gateway over three simulated backends, send it traffic, and tell what
it does: healthy routing, a collapse in acceptance, the fallback and the recovery.

It goes on serving, and repeats the story, until Ctrl-C.`,
		Example: `  draftgate demo
  draftgate demo --once --speed 10`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Out, options.Color = cmd.OutOrStdout(), wantsColor(os.Stdout)
			// The story tells of fallbacks itself, so the log keeps to faults.
			options.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError}))
			return demo.Run(cmd.Context(), options)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&options.Once, "once", false, "tell the story once and exit; fail if a stage doesn't happen")
	flags.Float64Var(&options.Speed, "speed", 1, "run the backends this many times as fast as the hardware")
	flags.StringVar(&options.Listen, "listen", "", "`address` for clients (default "+config.DefaultListen+", or a free port)")
	flags.StringVar(&options.AdminListen, "admin-listen", "", "`address` for the admin API (default "+config.DefaultAdminListen+", or a free port)")
	return cmd
}

// wantsColor reports whether f is a terminal whose user hasn't turned colour off.
func wantsColor(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0 && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
