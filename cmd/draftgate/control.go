package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/admin"
)

const tokenHelp = "\n\nIf the admin port needs a token, give --config, or put it in DRAFTGATE_ADMIN_TOKEN."

func newReloadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reload",
		Short: "Make a running gateway read its config file now",
		Long: `Reload returns once the gateway's config file is in force, and fails with the
file's errors if it was refused. A gateway also reloads by itself when the file
changes, and then there are no changes left to list.` + tokenHelp,
		Example: "  draftgate reload --admin gateway.internal:8401",
		Args:    cobra.NoArgs,
	}
	client := adminFlags(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print the outcome as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		reloaded, err := client().Reload(cmd.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), reloaded)
		}
		return reloaded.WriteTable(cmd.OutOrStdout())
	}
	return cmd
}

func newDrainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain URL",
		Short: "Stop sending new requests to a backend",
		Long: `Drain takes a backend out of service until it is restored. The requests that it
runs are left to finish.` + tokenHelp,
		Example: "  draftgate drain --wait gpu0:8080 && ssh gpu0 systemctl restart llama-server",
		Args:    cobra.ExactArgs(1),
	}
	client := adminFlags(cmd)
	wait := cmd.Flags().Bool("wait", false, "return only when the backend runs no requests")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		drained, err := client().Drain(cmd.Context(), args[0])
		if err == nil && *wait {
			err = awaitIdle(cmd.Context(), client(), &drained)
		}
		if err != nil {
			return err
		}
		return drained.WriteTable(cmd.OutOrStdout())
	}
	return cmd
}

// awaitIdle renews drained until its backends run nothing.
func awaitIdle(ctx context.Context, client admin.Client, drained *admin.Drained) error {
	for {
		var ids []string
		running := 0
		for _, b := range drained.Backends {
			ids, running = append(ids, b.ID), running+b.InFlight
		}
		if running == 0 {
			return nil
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("stopped waiting with %d in flight; the backend stays drained", running)
		}
		status, err := client.Status(ctx)
		if err != nil {
			return err
		}
		drained.Backends = status.Backends(ids...)
	}
}

func newRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "restore URL",
		Short:   "Put a drained backend back in service",
		Long:    "Restore undoes drain. The backend gets requests again as soon as it is up." + tokenHelp,
		Example: "  draftgate restore gpu0:8080",
		Args:    cobra.ExactArgs(1),
	}
	client := adminFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		restored, err := client().Restore(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return restored.WriteTable(cmd.OutOrStdout())
	}
	return cmd
}
