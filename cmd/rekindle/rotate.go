package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/operate/apply"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/rotate"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/pki"
)

type rotateFlags struct {
	all, dryRun, asJSON, yes, startOver bool
	without                             []string
	until                               string
	timeout                             time.Duration
}

// rotateReport is what --json prints, also after a failure.
type rotateReport struct {
	*rotate.Report
	Error string `json:"error,omitempty"`
}

func newRotateCommand(g *globals) *cobra.Command {
	var flags rotateFlags
	cmd := &cobra.Command{
		Use:   "rotate [encryption-key] [service-account] [ca] | --all",
		Short: "Replace the cluster's keys while it runs",
		Long: `Make new keys, and roll them out in three phases: trust, use and drop. Each begins once every node
has passed the last. With three control planes the API stays up, and pods keep running.

It can be interrupted anywhere. Without arguments it goes on with the rotation that is under way.

After a leak of the secrets file, or of a control plane's or an etcd node's config, use --all. That also
replaces the root key and every identity, so that no earlier config or credential works.`,
		Args:      cobra.OnlyValidArgs,
		ValidArgs: []cobra.Completion{string(pki.EncryptionKind), string(pki.ServiceAccountKind), string(pki.CAKind)},
		RunE: func(cmd *cobra.Command, args []string) error {
			if flags.all && len(args) > 0 {
				return usageError{errors.New("--all rotates every key, so it takes no others")}
			}
			if !slices.Contains(pki.Phases, pki.Phase(flags.until)) {
				return usageError{fmt.Errorf("--until is trust, use or drop, not %q", flags.until)}
			}
			if err := checkTimeout(flags.timeout); err != nil {
				return err
			}
			kinds := slices.DeleteFunc(slices.Clone(pki.KeyKinds), func(k pki.KeyKind) bool { return !flags.all && !slices.Contains(args, string(k)) })
			r, err := flags.run(cmd, g, kinds)
			if !flags.asJSON {
				return err
			}
			printed := rotateReport{Report: r}
			if r == nil {
				printed.Report = &rotate.Report{Format: rotate.Format, Kinds: kinds}
			}
			if err != nil {
				printed.Error = err.Error()
			}
			return errors.Join(err, printJSON(cmd.OutOrStdout(), printed))
		},
	}
	cmd.Flags().BoolVar(&flags.all, "all", false, "rotate every key, with the root and the identities")
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "show what would happen, and change nothing")
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print the outcome as JSON")
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "do not ask")
	cmd.Flags().StringSliceVar(&flags.without, "without", nil, "go on without this `NODE` or pool, which is off; can be repeated")
	cmd.Flags().StringVar(&flags.until, "until", string(pki.DropPhase), "stop after this `PHASE`: trust, use or drop")
	cmd.Flags().BoolVar(&flags.startOver, "start-over", false, "replace new keys that are not in use yet, if the secrets file that held them is lost")
	cmd.Flags().DurationVar(&flags.timeout, "timeout", 15*time.Minute, "give up once no node has moved on for this long; 0 never does")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("without", func(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return g.completeNodes(cmd, nil, typed)
	}))
	return cmd
}

func (f rotateFlags) run(cmd *cobra.Command, g *globals, kinds []pki.KeyKind) (*rotate.Report, error) {
	w, err := g.open(pki.FullAccess)
	if err != nil {
		return nil, err
	}
	operator := &rotate.Operator{Without: f.without, Until: pki.Phase(f.until), StartOver: f.startOver, Operator: apply.Operator{
		Workspace: w, Inputs: carriedInputs(), Artifacts: filepath.Join(w.Dir, workspace.OutputName, "artifacts"),
		By: fleet.WhoAmI(), Progress: cmd.ErrOrStderr(), Timeout: f.timeout,
	}}
	r, err := operator.Preview(cmd.Context(), kinds)
	if err != nil {
		return nil, err
	}
	asks := !f.yes && !f.dryRun
	if !f.asJSON {
		err = r.WritePreview(cmd.OutOrStdout())
	} else if asks {
		err = r.WritePreview(cmd.ErrOrStderr())
	}
	if err == nil && asks {
		err = confirm(cmd, r.Question())
	}
	if err != nil || f.dryRun {
		return r, err
	}
	if err = operator.Rotate(cmd.Context(), r); err == nil && !f.asJSON {
		err = r.WriteOutcome(cmd.OutOrStdout())
	}
	return r, err
}
