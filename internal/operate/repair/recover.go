package repair

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/snapshot"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Recovered describes the cluster that a recovery made.
type Recovered struct {
	plan.Epoch
	// Earlier is true if an earlier run had made it, and this one changed no data.
	Earlier bool
	// Rekeyed is true if the cluster may lack plans with today's keys for the machines that are off.
	Rekeyed bool
	// Voters have joined it, and Missing are the declared etcd nodes that cannot yet.
	Voters, Missing []fleet.Node
}

// RecoverFrom makes a new cluster from one survivor's data. It refuses while a quorum exists.
func (o *Operator) RecoverFrom(ctx context.Context, node fleet.Node) (Recovered, error) {
	if !node.Has(pki.Etcd) {
		return Recovered{}, fmt.Errorf("%s is not an etcd node; name one of %s", node, fleet.Names(o.Fleet.With(pki.Etcd)))
	}
	answers := o.survey(ctx)
	if epoch, ok := o.recoveredFrom(node, answers); ok {
		o.say("Recovery %d, which began on %s, already has quorum; no data is touched.", epoch.Count, node)
		result, err := o.settle(ctx, epoch, answers)
		if result.Earlier = true; err != nil {
			return result, err
		}
		return result, o.checkData(ctx, node)
	}
	if err := cmp.Or(mayRecoverFrom(node, answers), o.mayKeepData(answers.Of(node))); err != nil {
		return Recovered{}, err
	}
	o.sayAll(lossFrom(node, answers))
	if err := o.Confirm("Recover the cluster from " + node.Name + "?"); err != nil {
		return Recovered{}, err
	}
	// A quorum may have come back while the question stood.
	if err := mayRecoverFrom(node, o.Fleet.Survey(ctx, etcdNodes(answers).Where(fleet.Answer.Answered).Nodes())); err != nil {
		return Recovered{}, err
	}
	result, err := o.recover(ctx, node, answers, nodeapi.FromOwnData, nil)
	if err != nil {
		return result, err
	}
	return result, o.checkData(ctx, node)
}

// RecoverSnapshot makes a new cluster from a snapshot file, even in the place of a live one.
func (o *Operator) RecoverSnapshot(ctx context.Context, path string) (Recovered, error) {
	// Opened first, so that a backup tool that prunes it while the question stands does no harm.
	file, err := os.Open(path)
	if err != nil {
		return Recovered{}, fmt.Errorf("cannot restore a snapshot: %w", err)
	}
	defer file.Close()
	info, err := snapshot.Inspect(path)
	if err == nil {
		err = info.Check(o.Fleet.Trust.Fingerprint())
	}
	var data *io.SectionReader
	var discard func()
	if err == nil {
		data, discard, err = o.rekeyed(file, info)
	}
	if err != nil {
		return Recovered{}, fmt.Errorf("cannot restore %s: %w; nothing was touched", path, err)
	}
	defer discard()
	which := "the snapshot"
	if kept, dated := nodeapi.ParseSnapshotName(filepath.Base(path)); dated {
		which += " of " + kept.Taken.Format(time.RFC3339)
	}
	loss := fmt.Sprintf("The cluster goes back to %s, at revision %d. Every write since is lost, and pods made since are stopped.", which, info.Revision)
	return o.replace(ctx, nodeapi.FromSnapshot, data, loss, which)
}

// RecoverEmpty makes a new, empty cluster from the etcd nodes that answer, even in the place of a
// live one.
func (o *Operator) RecoverEmpty(ctx context.Context) (Recovered, error) {
	return o.replace(ctx, nodeapi.FromNothing, nil, "The cluster starts empty. Every Kubernetes object is lost, and every pod is stopped.", "an empty one")
}

func (o *Operator) replace(ctx context.Context, source nodeapi.Source, data *io.SectionReader, loss, with string) (Recovered, error) {
	if o.Fleet.Keys.Step > 0 {
		_ = o.Fleet.FindClones(ctx) // any that are not found get their keys from the next `rekindle apply`
	}
	answers := o.survey(ctx)
	node, err := chooseSeed(answers)
	if err != nil {
		return Recovered{}, err
	}
	behind, err := o.prepareRekeying(ctx, answers)
	if err != nil {
		return Recovered{}, err
	}
	o.say("%s", loss)
	o.sayAll(lossReplacing(answers))
	question := "Replace the cluster with " + with + "?"
	if len(answers.Voters()) > 0 {
		question = "Replace the LIVE cluster with " + with + "?"
	}
	if err := o.Confirm(question); err != nil {
		return Recovered{}, err
	}
	if err := o.rekeyAll(ctx, behind, node); err != nil {
		return Recovered{}, err
	}
	result, err := o.recover(ctx, node, answers, source, data)
	result.Rekeyed = o.Fleet.Keys.Step > 0
	return result, err
}

// survey asks every node, since a worker may be the only one that remembers an epoch.
func (o *Operator) survey(ctx context.Context) fleet.Answers {
	answers := o.Fleet.Survey(ctx, o.Fleet.Nodes)
	showSurvivors(o.Progress, etcdNodes(answers))
	return answers
}

func (o *Operator) sayAll(lines []string) {
	for _, line := range lines {
		o.say("%s", line)
	}
}

// recoveredFrom reports whether the live cluster is the one that a recovery from the node made.
func (o *Operator) recoveredFrom(node fleet.Node, answers fleet.Answers) (plan.Epoch, bool) {
	voters := answers.Voters()
	if len(voters) == 0 || voters[0].Etcd().Epoch == 0 {
		return plan.Epoch{}, false
	}
	epoch, err := voters[0].Etcd().Proof.Open(o.Fleet.Trust.WithRetired())
	return epoch, err == nil && epoch.Node == node.Name
}

func (o *Operator) recover(ctx context.Context, node fleet.Node, answers fleet.Answers, source nodeapi.Source, data *io.SectionReader) (Recovered, error) {
	epoch := plan.Epoch{Count: max(o.Lock.Epoch(), answers.Epoch()) + 1, Cluster: rand.Text(), Node: node.Name}
	signed, err := plan.Sign(o.Fleet.Root, epoch)
	if err != nil {
		return Recovered{}, err
	}
	// Written first: if the node takes the epoch and then goes silent, a second recovery must still
	// outrank it.
	if err := o.Lock.RecordEpoch(epoch.Count); err != nil {
		return Recovered{}, err
	}
	o.say("starting recovery %d on %s", epoch.Count, node)
	var aside nodeapi.Aside
	err = o.persist(ctx, "starting the new cluster", func(ctx context.Context) (err error) {
		var body io.Reader
		if data != nil {
			body = io.NewSectionReader(data, 0, data.Size())
		}
		aside, err = o.Fleet.Client(node).Recover(ctx, nodeapi.Recovery{Epoch: signed, Source: source}, body)
		return fleet.Explain(node, err)
	})
	if err != nil {
		return Recovered{}, fmt.Errorf("%w; it is safe to run this command again", err)
	}
	if aside.Path != "" {
		o.say("%s keeps its earlier data in %s", node, aside.Path)
	}
	return o.settle(ctx, epoch, answers)
}
