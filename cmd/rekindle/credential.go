package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/pki"
)

func newCredentialCommand(g *globals) *cobra.Command {
	var role, output string
	var ttl time.Duration
	var list, revoke bool
	cmd := &cobra.Command{
		Use:   "credential (NAME --role ROLE | NAME --revoke | --list)",
		Short: "Write a file that stands in for the secrets file, with fewer rights",
		Long: `Write a credential for a person or a job, who gives it with --credential or REKINDLE_CREDENTIAL.

  reader     status, wait, doctor, logs, and apply --dry-run without the diff
  backup     also snapshot
  operator   also reboot, patch, power and reset

--revoke ends every credential of a name on every node, also while Kubernetes is down.`,
		Example: "  rekindle credential alice --role reader --ttl 720h\n  rekindle credential alice --revoke",
		Args: func(cmd *cobra.Command, args []string) error {
			if count(role != "", revoke, list) != 1 || list != (len(args) == 0) || len(args) > 1 {
				return errors.New("give a name with --role or --revoke, or else --list alone")
			}
			if list {
				return nil
			}
			return workspace.CheckHolderName(args[0])
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			w, err := g.open(pki.FullAccess)
			switch {
			case err != nil:
				return err
			case list:
				return listCredentials(cmd.OutOrStdout(), w.Lock.Credentials, time.Now())
			case revoke:
				return revokeCredential(cmd, w, args[0])
			case output == "":
				if output, err = w.CredentialPath(args[0]); err != nil {
					return err
				}
			}
			h, err := w.IssueCredential(output, args[0], pki.Access(role), ttl, time.Now())
			if err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s: %s, until %s. Hand it over in private, and commit the lock file.\n", output, h.Role, h.Expires.Format(time.RFC3339))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&role, "role", "", "reader, backup or operator")
	cmd.Flags().DurationVar(&ttl, "ttl", 30*24*time.Hour, "how long it works; a year at most")
	cmd.Flags().StringVarP(&output, "output", "o", "", `the file to write (default "credentials/NAME.json" beside the cluster file)`)
	cmd.Flags().BoolVar(&list, "list", false, "list those that the lock file knows")
	cmd.Flags().BoolVar(&revoke, "revoke", false, "end all that NAME was issued")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("role", cobra.FixedCompletions([]string{"reader", "backup", "operator"}, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func listCredentials(out io.Writer, all map[string]generator.LockedCredential, now time.Time) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tROLE\tSTATE")
	for _, name := range slices.Sorted(maps.Keys(all)) {
		c, state := all[name], "expired"
		if c.Works(now) {
			state = "valid until " + c.Expires.Format(time.RFC3339)
		} else if c.Issued <= c.Revoked {
			state = "revoked"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", name, cmp.Or(c.Role, "-"), state)
	}
	return table.Flush()
}

// revokeCredential also takes a name that the lock file lacks, since that may have been lost or not committed.
func revokeCredential(cmd *cobra.Command, w *workspace.Workspace, name string) error {
	operator, err := new(repairFlags).operator(cmd, w)
	if err != nil {
		return err
	}
	defer operator.Fleet.Close()
	last := w.Lock.Credentials[name]
	if last.Issued == 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "warning: the lock file knows no credential of %s; check the name against `rekindle credential --list`\n", name)
	}
	if err := operator.Revoke(cmd.Context(), pki.Holder{Name: name, Issued: max(int(time.Now().Unix()), last.Issued)}); err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Every node refuses the credentials of %s. Commit the lock file.\n", name)
	return err
}
