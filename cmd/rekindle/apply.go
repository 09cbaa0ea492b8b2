package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/operate/apply"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/pki"
)

type applyFlags struct {
	dryRun, asJSON, yes, force bool
	exitCode                   bool
	deleteLocalData            bool
	timeout                    time.Duration
	output                     string
}

// applyReport is what --json prints, also after a failure.
type applyReport struct {
	*apply.Report
	Error string `json:"error,omitempty"`
}

func newApplyCommand(g *globals) *cobra.Command {
	var flags applyFlags
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Roll the cluster file's changes out to the running cluster",
		Long: `Show how each node's plan differs from the one that it runs and what will restart, ask, publish the
signed plans, and watch. An upgrade is a change of kubernetes.version, or a newer rekindle.

The nodes take turns by themselves, so ending this command stops nothing. A node that does not get
healthy goes back to its last good plan and stops the rollout; the exit status is then 1.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkTimeout(flags.timeout); err != nil {
				return err
			}
			if flags.exitCode && !flags.dryRun {
				return usageError{errors.New("--exit-code goes with --dry-run")}
			}
			r, err := flags.run(cmd, g)
			if !flags.asJSON {
				return err
			}
			printed := applyReport{Report: r}
			if r == nil {
				printed.Report = &apply.Report{Format: apply.Format, Nodes: []apply.NodeChange{}}
			}
			if err != nil && !errors.Is(err, errDiffers) {
				printed.Error = err.Error()
			}
			return errors.Join(err, printJSON(cmd.OutOrStdout(), printed))
		},
	}
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "show the changes, and make none")
	cmd.Flags().BoolVar(&flags.exitCode, "exit-code", false, "with --dry-run, exit with 3 if the cluster differs from the cluster file")
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print the changes and the outcome as JSON")
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&flags.force, "force", false, "go ahead although the lock file is behind the cluster or has diverged from it")
	cmd.Flags().DurationVar(&flags.timeout, "timeout", 15*time.Minute, "stop watching once no node has moved on for this long; 0 never does")
	cmd.Flags().StringVarP(&flags.output, "output", "o", "", `the folder that "rekindle fetch" downloaded to (default "out" beside the cluster file)`)
	registerLocalData(cmd, &flags.deleteLocalData)
	cobra.CheckErr(cmd.MarkFlagDirname("output"))
	return cmd
}

func (a applyFlags) run(cmd *cobra.Command, g *globals) (*apply.Report, error) {
	needs := pki.FullAccess
	if a.dryRun && (g.credential != "" || !workspace.HasSecrets(g.file)) {
		needs = pki.ReaderAccess
	}
	w, err := g.open(needs)
	if err != nil {
		return nil, err
	}
	printFindings(cmd.ErrOrStderr(), w.Warnings)
	f, err := w.Fleet()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	f.Progress = cmd.ErrOrStderr()
	if f.Large() {
		debug.SetGCPercent(50) // all plans are in memory, and garbage would double that
	}
	if a.output == "" {
		a.output = filepath.Join(w.Dir, workspace.OutputName)
	}
	operator := &apply.Operator{
		Workspace: w, Fleet: f, Inputs: carriedInputs(),
		Artifacts: filepath.Join(a.output, "artifacts"), By: fleet.WhoAmI(), Force: a.force, Progress: cmd.ErrOrStderr(), Timeout: a.timeout,
		DeleteLocalData: a.deleteLocalData,
	}
	preview := operator.Preview
	if w.Credential != nil {
		preview = operator.PreviewWithoutSecrets
	}
	r, err := preview(cmd.Context())
	if err != nil {
		return nil, err
	}

	asks := r.Changed && !a.yes && !a.dryRun
	if !a.asJSON {
		err = r.WritePreview(cmd.OutOrStdout())
	} else if asks {
		err = r.WritePreview(cmd.ErrOrStderr())
	}
	if err = errors.Join(err, r.Refused()); err == nil && a.exitCode && r.Differs() {
		return r, errDiffers
	} else if err != nil || a.dryRun {
		return r, err
	}
	if asks {
		if err := confirm(cmd, r.Question()); err != nil {
			return r, err
		}
	}
	if err = operator.Apply(cmd.Context(), r); err == nil && !a.asJSON {
		err = r.WriteOutcome(cmd.OutOrStdout())
	}
	return r, cmp.Or(err, r.Unfinished())
}

// waitForRollout is `wait --for rollout`.
func waitForRollout(cmd *cobra.Command, f *fleet.Fleet, timeout time.Duration) error {
	ctx, cancel := fleet.Within(cmd.Context(), timeout)
	defer cancel()
	rollout, err := apply.Await(ctx, f, cmd.ErrOrStderr())
	if err == nil && rollout.ID == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "The cluster has had no rollout.")
	}
	return err
}
