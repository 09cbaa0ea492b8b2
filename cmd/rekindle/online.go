package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/localdata"
	"github.com/rekindle-k8s/rekindle/internal/operate/repair"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/internal/workspace/carried"
	"github.com/rekindle-k8s/rekindle/pki"
)

// open opens the cluster for a command that needs some access. A credential from the environment is passed
// over by a command that needs the secrets file, if that is there.
func (g *globals) open(needs pki.Access) (*workspace.Workspace, error) {
	path := cmp.Or(g.credential, os.Getenv(workspace.CredentialVariable))
	switch {
	case path == "", needs == pki.FullAccess && g.credential == "" && workspace.HasSecrets(g.file):
		return workspace.Open(g.file)
	case needs == pki.FullAccess:
		return nil, errors.New("this command needs the secrets file, for which a credential cannot stand in")
	}
	w, err := workspace.OpenWithCredential(g.file, path, time.Now())
	if err == nil && !w.Credential.Holder.Role.Allows(needs) {
		return nil, fmt.Errorf("the credential %s has the role %s, and this command needs %s", w.Credential.Holder.Name, w.Credential.Holder.Role, needs)
	}
	return w, err
}

// carriedInputs are what this rekindle brings to a plan.
func carriedInputs() generator.Inputs {
	return generator.Inputs{Firstboot: carried.Firstboot, Version: buildVersion()}
}

// openFleet opens the cluster for a command that only looks at its nodes.
func (g *globals) openFleet() (*fleet.Fleet, error) {
	w, err := g.open(pki.ReaderAccess)
	if err != nil {
		return nil, err
	}
	return w.Fleet()
}

// repairFlags are those of the commands that destroy something.
type repairFlags struct {
	yes             bool
	timeout         time.Duration
	deleteLocalData bool
}

func (r *repairFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask")
	cmd.Flags().DurationVar(&r.timeout, "timeout", 10*time.Minute, "how long each step may take; 0 never gives up")
}

func (r *repairFlags) open(cmd *cobra.Command, g *globals, needs pki.Access) (*repair.Operator, *workspace.Workspace, error) {
	if err := checkTimeout(r.timeout); err != nil {
		return nil, nil, err
	}
	w, err := g.open(needs)
	if err != nil {
		return nil, nil, err
	}
	operator, err := r.operator(cmd, w)
	return operator, w, err
}

func (r *repairFlags) operator(cmd *cobra.Command, w *workspace.Workspace) (*repair.Operator, error) {
	f, err := w.Fleet()
	if err != nil {
		return nil, err
	}
	return &repair.Operator{
		Fleet: f, Lock: w, Progress: cmd.ErrOrStderr(), Timeout: r.timeout, DeleteLocalData: r.deleteLocalData,
		Keys: repair.Keys{Secrets: w.Secrets, Locked: w.Lock.Stage, Dir: w.Dir, Plans: func() (map[string][]byte, error) { return w.Plans(carriedInputs()) }},
		Confirm: func(question string) error {
			if r.yes {
				return nil
			}
			return confirm(cmd, question)
		},
	}, nil
}

func registerLocalData(cmd *cobra.Command, consent *bool) {
	cmd.Flags().BoolVar(consent, localdata.Flag, false, "also evict pods that have no controller, and give up local volumes that lie outside a node's disks")
}

func checkTimeout(timeout time.Duration) error {
	if timeout < 0 {
		return usageError{errors.New("--timeout cannot be negative")}
	}
	return nil
}

// confirm returns an error unless the user answers yes.
func confirm(cmd *cobra.Command, question string) error {
	fmt.Fprintf(cmd.ErrOrStderr(), "%s [y/N] ", question)
	// A read cannot be cancelled, so an interrupt leaves it behind.
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // an error leaves no yes
		answered <- line
	}()
	select {
	case <-cmd.Context().Done():
		fmt.Fprintln(cmd.ErrOrStderr())
		return fmt.Errorf("%w; nothing was changed", context.Cause(cmd.Context()))
	case line := <-answered:
		switch answer := strings.ToLower(strings.TrimSpace(line)); {
		case answer == "y" || answer == "yes":
			return nil
		case line == "":
			fmt.Fprintln(cmd.ErrOrStderr())
			return errors.New("there was no answer, so nothing was changed; pass --yes to go ahead without being asked")
		default:
			return errors.New("nothing was changed")
		}
	}
}
