package main

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/pki"
)

func newInitCommand(g *globals) *cobra.Command {
	var encrypt bool
	var name string
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Make whichever of the cluster file, the secrets and .gitignore is missing",
		Long: `Make whichever of the cluster file, cluster.secrets and .gitignore is missing.

New secrets are noted in cluster.lock, and refused if that is the lock file of a cluster already. No
other file that exists is changed, except that --encrypt writes the same secrets again for the
recipients that the cluster file names now.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			done, err := workspace.Init(g.file, name, time.Now())
			for _, path := range done.Created {
				fmt.Fprintln(cmd.OutOrStdout(), "created", path)
			}
			printFindings(cmd.ErrOrStderr(), done.Warnings)
			switch {
			case err != nil:
				return err
			case encrypt:
				return encryptSecrets(cmd, g)
			case len(done.Created) == 0:
				fmt.Fprintln(cmd.ErrOrStderr(), "Nothing is missing.")
			default:
				fmt.Fprintf(cmd.ErrOrStderr(), "Back up %s. When %s describes your machines, run `rekindle generate`.\n", workspace.SecretsName, g.file)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&name, "name", "", "the cluster's name in a new cluster file")
	cmd.Flags().BoolVar(&encrypt, "encrypt", false, "encrypt the existing secrets file to secrets.recipients")
	return cmd
}

func encryptSecrets(cmd *cobra.Command, g *globals) error {
	w, err := g.open(pki.FullAccess)
	if err != nil {
		return err
	}
	if err := w.Encrypt(); err != nil {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), "encrypted", filepath.Join(w.Dir, workspace.SecretsName))
	return nil
}
