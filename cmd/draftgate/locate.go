package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/draftgate/draftgate/internal/admin"
	"github.com/draftgate/draftgate/internal/config"
)

// gatewayFlags are the flags of every command that talks to a running gateway.
type gatewayFlags struct{ config, caFile string }

func (f *gatewayFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.config, "config", "c", "", "find the gateway through its config `FILE`")
	cmd.Flags().StringVar(&f.caFile, "ca-file", "", "trust the authorities in this PEM `FILE`, for an https URL")
}

// settings returns nil without --config.
func (f *gatewayFlags) settings(cmd *cobra.Command) (*config.Settings, error) {
	if f.config == "" {
		return nil, nil
	}
	settings, err := config.Load(f.config)
	if err != nil {
		return nil, listProblems(cmd.ErrOrStderr(), f.config, err)
	}
	return settings, nil
}

// tls returns settings that trust --ca-file, or else the fallback.
func (f *gatewayFlags) tls(fallback *tls.Config) (*tls.Config, error) {
	if f.caFile == "" {
		return fallback, nil
	}
	text, err := os.ReadFile(f.caFile)
	if err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("--ca-file: %s holds no certificate; name a PEM file", f.caFile)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: authorities}, nil
}

// adminFlags adds the flags that locate a running gateway's admin port, and reads
// them before the command runs. The token is no flag, since other users of a
// machine can read a command line.
func adminFlags(cmd *cobra.Command) func() admin.Client {
	var flags gatewayFlags
	var client admin.Client
	flags.add(cmd)
	cmd.Flags().StringVar(&client.Addr, "admin", config.DefaultAdminListen, "the gateway's admin `ADDRESS` or URL")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := flags.settings(cmd)
		if err != nil {
			return err
		}
		var configured string
		if settings != nil {
			port := settings.AdminEndpoint()
			configured, client.TLS = settings.Admin.Token, port.TLS
			switch {
			case !cmd.Flags().Changed("admin"):
				client.Addr = port.URL
			case port.TLS != nil && !strings.Contains(client.Addr, "://"):
				client.Addr = "https://" + client.Addr
			}
		}
		client.Token = cmp.Or(os.Getenv("DRAFTGATE_ADMIN_TOKEN"), configured, os.Getenv("ADMIN_TOKEN"))
		client.TLS, err = flags.tls(client.TLS)
		return err
	}
	return func() admin.Client { return client }
}
