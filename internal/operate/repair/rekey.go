package repair

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/snapshot"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// After a rotation, both a snapshot and the machines may be older than the keys. A recovery brings each up to date.

// Keys is what that takes.
type Keys struct {
	Secrets *pki.Secrets
	// Locked is the lock file's stage.
	Locked pki.Stage
	// Dir has room for a copy of a snapshot.
	Dir string
	// Plans returns the cluster file's sealed plans, by owner.
	Plans func() (map[string][]byte, error)
}

// rekeyed returns the snapshot as it is to be restored, and what to call when it has been.
func (o *Operator) rekeyed(file *os.File, info snapshot.Info) (data *io.SectionReader, discard func(), err error) {
	if o.Keys.Secrets != nil {
		err = info.CheckKeys(o.Keys.Secrets)
	}
	if err != nil || o.Fleet.Keys.Step == 0 {
		return io.NewSectionReader(file, 0, info.Size), func() {}, err
	}
	copied, err := durable.Stage(filepath.Join(o.Keys.Dir, "rekeyed.db"), 0o600)
	if err != nil {
		return nil, nil, fmt.Errorf("making a copy under today's keys: %w", err)
	}
	size, err := snapshot.Rekey(file.Name(), info, o.Keys.Secrets, copied)
	if err != nil {
		copied.Discard()
		return nil, nil, fmt.Errorf("making a copy under today's keys: %w", err)
	}
	return io.NewSectionReader(copied, 0, size), copied.Discard, nil
}

// rekeying is the nodes that have older keys than the secrets file, and their plans by name.
type rekeying struct {
	nodes []fleet.Node
	plans map[string][]byte
}

// prepareRekeying changes no machine. A worker that cannot take its plan holds up no recovery.
func (o *Operator) prepareRekeying(ctx context.Context, answers fleet.Answers) (rekeying, error) {
	if err := o.checkSecrets(answers); err != nil {
		return rekeying{}, err
	}
	behind := answers.Where(func(a fleet.Answer) bool {
		return a.Answered() && !a.Removed() && !a.Node.Undeclared && !a.Node.Removed && a.Status.Plan.Versions.Keys.Step < o.Fleet.Keys.Step
	})
	if len(behind) == 0 {
		return rekeying{}, nil
	}
	plans, err := o.Keys.Plans()
	if err != nil {
		return rekeying{}, fmt.Errorf("making plans with today's keys for %s: %w", fleet.Names(behind), err)
	}
	r := rekeying{plans: map[string][]byte{}}
	for _, a := range behind {
		r.plans[a.Node.Name] = plans[a.Status.Plan.Owner]
		err := o.rekey(ctx, a.Node, nodeapi.Move{SealedPlan: nodeapi.SealedPlan{Sealed: r.plans[a.Node.Name]}, DryRun: true})
		if err == nil {
			r.nodes = append(r.nodes, a.Node)
			continue
		}
		err = fmt.Errorf("%w; reimage %s from a newly generated config", err, a)
		if a.Node.Has(pki.Etcd) || a.Node.Has(pki.ControlPlane) {
			return r, fmt.Errorf("%w; nothing was touched", err)
		}
		o.say("warning: %v", err)
	}
	if len(r.nodes) > 0 {
		o.say("First the plans of the cluster file replace those with retired keys, on %s.", fleet.Names(r.nodes))
	}
	return r, nil
}

// checkSecrets refuses an old copy of the secrets file, which would put a snapshot's Secrets under a key that the nodes have dropped.
func (o *Operator) checkSecrets(answers fleet.Answers) error {
	stages := map[string]plan.Versions{"the lock file": {Keys: o.Keys.Locked}}
	for _, a := range answers.Where(fleet.Answer.Answered) {
		stages[a.Node.Name] = a.Status.Plan.Versions
	}
	own := o.Fleet.Keys.Stage
	if name, newest := plan.NewestKeys(stages); newest.Step > own.Step || newest.Number() == own.Number() && newest.ID != own.ID && newest.Phase() != pki.TrustPhase {
		return fmt.Errorf("%s knows of later keys than the secrets file; get the one that `rekindle rotate` last wrote, or run that command; nothing was touched", name)
	}
	return nil
}

func (o *Operator) rekey(ctx context.Context, node fleet.Node, move nodeapi.Move) error {
	return o.persist(ctx, "giving today's keys to "+node.Name, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 10*fleet.CallTimeout)
		defer cancel()
		err := o.Fleet.Client(node).Rekey(ctx, move)
		if nodeapi.IsCode(err, nodeapi.CodeWrongRole) {
			return nodeapi.Errorf(nodeapi.CodeRefused, "its config is of a release that knows no rotation")
		}
		return err
	})
}

// rekeyAll returns once the node that starts the new cluster has certificates from today's keys.
func (o *Operator) rekeyAll(ctx context.Context, r rekeying, seed fleet.Node) error {
	for _, node := range r.nodes {
		if err := o.rekey(ctx, node, nodeapi.Move{SealedPlan: nodeapi.SealedPlan{Sealed: r.plans[node.Name]}}); err != nil {
			return fmt.Errorf("%w; it is safe to run this command again", err)
		}
	}
	if r.plans[seed.Name] == nil {
		return nil
	}
	ctx, cancel := fleet.Within(ctx, o.Timeout)
	defer cancel()
	for wait := (nodeapi.Wait{}); ; {
		a := o.Fleet.Survey(ctx, []fleet.Node{seed})[0]
		if fleet.Ended(ctx) {
			return errors.Join(context.Cause(ctx), fmt.Errorf("%s has yet to take today's keys, and is %s", seed, wait))
		}
		if wait = a.Wait(); a.Status.Plan.Versions.Keys == o.Fleet.Keys.Stage && a.Done(nodeapi.StepCertificates) {
			return nil
		}
		fleet.Pause(ctx, retryPause)
	}
}

// mayKeepData refuses a node that a rotation has left out, since the others may not get through to its etcd.
func (o *Operator) mayKeepData(a fleet.Answer) error {
	if keys := a.Status.Plan.Versions.Keys; keys.Step+1 < o.Fleet.Keys.Step {
		return fmt.Errorf("the data on %s is from before a rotation; restore one of its snapshots, which `rekindle snapshot --list` names", a)
	}
	return nil
}

// checkData finds a survivor that had missed the rewriting of Secrets, which no plan of it shows.
func (o *Operator) checkData(ctx context.Context, node fleet.Node) error {
	if o.Fleet.Keys.Step == 0 {
		return nil
	}
	var counts nodeapi.SecretKeys
	err := o.persist(ctx, "counting the Secrets by their keys", func(ctx context.Context) (err error) {
		counts, err = o.Fleet.Client(node).SecretKeys(ctx)
		return fleet.Explain(node, err)
	})
	_, retired := o.Keys.Secrets.NamedEncryptionKeys()
	for _, key := range retired {
		if counts[key.Name] > 0 {
			return fmt.Errorf("etcd has quorum, but %d Secrets are under a key that was retired; before anything else, run `rekindle snapshot` "+
				"and restore that with `rekindle recover --snapshot`, which encrypts them again", counts[key.Name])
		}
	}
	return err
}
