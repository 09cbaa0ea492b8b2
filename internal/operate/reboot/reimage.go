package reboot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/deliver/netboot"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/localdata"
	"github.com/rekindle-k8s/rekindle/internal/operate/snapshot"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Reimage arms each node that does not answer, and netboots it if it has a BMC. The others it drains, arms and reboots in turn, so
// that a power cut finds at most one of them armed. An arming lasts for expires.
func (o *Operator) Reimage(ctx context.Context, installs []netboot.Install, expires time.Duration) error {
	var nodes []fleet.Node
	installOf := map[string]*netboot.Install{}
	for i, install := range installs {
		node, err := o.Fleet.Node(install.Node)
		if err != nil {
			return err
		}
		nodes, installOf[node.Name] = append(nodes, node), &installs[i]
	}
	answers := o.survey(ctx, nodes...)
	targets := answers.Where(func(a fleet.Answer) bool { return installOf[a.Node.Name] != nil })
	silent := targets.Where(func(a fleet.Answer) bool { return !a.Answered() })
	var restarts []*restart
	for _, a := range inOrder(targets.Where(fleet.Answer.Answered)) {
		restarts = append(restarts, &restart{Operator: o, node: a.Node, install: installOf[a.Node.Name], expires: expires})
	}
	// Of the silent nodes, the cold ones have a BMC, and somebody has to boot the others.
	var cold []*restart
	for _, a := range silent.Where(func(a fleet.Answer) bool { return o.BMCs[a.Node.Name] != nil }) {
		joined := fleet.Answer{Status: nodeapi.Status{Joined: true}}
		cold = append(cold, &restart{Operator: o, node: a.Node, install: installOf[a.Node.Name], before: joined})
	}
	if booted := slices.Concat(restarts, cold); len(booted) > 0 && !o.Armings.Served() {
		return fmt.Errorf("no `rekindle serve` runs on this output folder, so %s would only boot from disk again; start it first", fleet.Names(booted))
	}
	// A node of release 96550ac cannot power itself off, and reboots as if it had no BMC.
	able := slices.DeleteFunc(slices.Clone(restarts), func(r *restart) bool { return answers.Of(r.node).Status.System == nil })
	if err := o.checkBMCs(ctx, slices.Concat(able, cold)); err != nil {
		return err
	}
	hung := slices.DeleteFunc(slices.Clone(cold), func(r *restart) bool { return !r.bmc.on })
	if err := cmp.Or(spareAll(hung, answers), o.keepVotes(cold, answers)); err != nil {
		return err
	}
	if i := slices.IndexFunc(hung, func(r *restart) bool { return r.node.Has(pki.Worker) }); i >= 0 && !o.DeleteLocalData && !slices.ContainsFunc(answers, fleet.Answer.Serves) {
		return fmt.Errorf("%s is on and silent, and without an API server its local volumes cannot be listed, so nothing was changed; pass --%s to wipe it all the same", hung[i], localdata.Flag)
	}
	for _, r := range restarts {
		if err := r.checkInstallDisk(ctx); err != nil {
			return fmt.Errorf("%w; nothing was changed", err)
		}
	}
	if err := o.review(ctx, restarts, answers); err != nil {
		return err
	}
	if err := o.reviewData(ctx, restarts, silent, answers); err != nil {
		return err
	}
	for _, install := range installs {
		o.say("%s: %s replaces all that is on %s.", install.Node, install.System, install.Target)
		if earlier, _ := o.Armings.Get(install.Node); earlier.Leak() != "" { // a damaged one is replaced
			o.say("warning: %s: when it was last armed, %s", install.Node, earlier.Leak())
		}
	}
	o.warnOfSilent(silent, answers, installOf)
	if len(restarts) > 0 {
		o.say("Running, and so to be drained and rebooted%s: %s.", o.pace(restarts), fleet.Names(restarts))
	}
	if len(hung) > 0 {
		o.say("On and silent, and so to have their power cut with no drain: %s.", fleet.Names(hung))
	}
	if err := o.Confirm("Reimage " + fleet.Names(nodes) + "?"); err != nil {
		return err
	}

	if slices.ContainsFunc(nodes, func(n fleet.Node) bool { return n.Has(pki.Etcd) }) && len(answers.Voters()) > 0 {
		saved, err := snapshot.Keep(ctx, o.Fleet, o.Snapshots)
		if err != nil {
			return fmt.Errorf("saving a snapshot first: %w; nothing was changed", err)
		}
		o.say("Saved a snapshot of etcd as %s.", saved.Path)
	}
	// One that was only rebooting would be left running and armed, for the next power cut to wipe.
	answers = o.survey(ctx, silent.Nodes()...)
	if up := answers.Where(func(a fleet.Answer) bool { return a.Answered() && among(silent.Nodes(), a.Node) }); len(up) > 0 {
		return fmt.Errorf("%s came up meanwhile, so nothing was changed; run this again", fleet.Names(up))
	} else if ctx.Err() != nil {
		return fmt.Errorf("%w; nothing was changed", context.Cause(ctx))
	}
	if err := cmp.Or(spareAll(hung, answers), o.keepVotes(cold, answers)); err != nil {
		return err
	}
	until := time.Now().Add(expires)
	for _, a := range silent {
		if err := o.Armings.Put(a.Node.Name, arming.New(installOf[a.Node.Name].Target, until)); err != nil {
			return err
		}
		fmt.Fprintf(o.Results, "%s is armed until %s.\n", a, until.Format(time.DateTime))
	}
	if manual := silent.Where(func(a fleet.Answer) bool { return o.BMCs[a.Node.Name] == nil }); len(manual) > 0 {
		if !o.Armings.Served() {
			o.say("Start `rekindle serve` on this output folder.")
		}
		o.say("Boot %s from the network, and follow with `rekindle wait`.", fleet.Names(manual))
	}
	began := time.Now()
	// One after the other, which also spares the rack's fuses.
	for i, r := range cold {
		if err := r.coldStart(ctx); err != nil {
			return fmt.Errorf("%w; armed and not booted: %s", err, fleet.Names(cold[i:]))
		}
		r.armed, r.ordered, r.accepted = true, true, true
		fmt.Fprintf(o.Results, "%s is powered on, to boot from the network.\n", r.node)
	}
	if err := o.restartAll(ctx, restarts, "reinstalled"); err != nil {
		return err
	}
	for _, r := range cold {
		if err := r.await(ctx, r.comeBack); err != nil {
			return err
		}
		fmt.Fprintf(o.Results, "%s is installed and has joined, after %s.\n", r.node, time.Since(began).Round(time.Second))
	}
	return nil
}

// spareAll asks about machines that are on and silent, whose etcd members may be voting, or hold the only data.
func spareAll(hung []*restart, answers fleet.Answers) error {
	for _, r := range hung {
		if !r.node.Has(pki.Etcd) {
			continue
		}
		if _, err := answers.SpareUnheard(r.node, quorum.Reimage); err != nil {
			return fmt.Errorf("%s is on and silent, and the other etcd nodes have no quorum without it, so nothing was changed; "+
				"to reimage it all the same, run `rekindle power %[1]s off` first", r.node)
		}
	}
	return nil
}

// keepVotes refuses to wipe a machine that is off while etcd lacks quorum, as after a power cut. Its disk may be what brings that back.
func (o *Operator) keepVotes(cold []*restart, answers fleet.Answers) error {
	if o.DeleteLocalData || len(answers.Voters()) > 0 || !slices.ContainsFunc(answers, holdsData) {
		return nil
	}
	for _, r := range cold {
		if r.node.Has(pki.Etcd) && !hasEtcdDisk(r.install) {
			return fmt.Errorf("etcd has no quorum, and the disk of %s may bring it back, so nothing was changed; run `rekindle power %[1]s on`, "+
				"or else `rekindle recover`, or pass --%s to wipe it all the same", r.node, localdata.Flag)
		}
	}
	return nil
}

// checkInstallDisk asks the node now what its installer would say only once it is drained and down.
func (r *restart) checkInstallDisk(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, fleet.CallTimeout)
	defer cancel()
	found, err := r.Fleet.Client(r.node).InstallDisk(ctx, r.install.Disks)
	switch {
	case err != nil:
		// A reimage is the repair, also of a node that is too broken, or of too early a release, to say.
		r.say("warning: %s could not check its install disk: %v", r.node, err)
	case found.Refusal != "":
		return fmt.Errorf("cannot reimage %s: %s", r.node, found.Refusal)
	default:
		r.say("%s: its install disk is %s.", r.node, found.Disk)
	}
	return nil
}

// warnOfSilent says what cannot be checked. A first install looks just like a cluster that is off.
func (o *Operator) warnOfSilent(silent, answers fleet.Answers, installOf map[string]*netboot.Install) {
	for _, a := range silent {
		if a.Reach != fleet.Off {
			o.say("warning: a machine is up at the address of %s, and is not drained: %v", a, a.Err)
		}
		if earlier, _ := o.Armings.Get(a.Node.Name); earlier.Pending(time.Now()) && earlier.Address.IsValid() { // a damaged one is replaced
			o.say("warning: the installer of %s has started; if it is still at work, the machine is installed a second time", a)
		}
	}
	members := silent.Where(func(a fleet.Answer) bool { return a.Node.Has(pki.Etcd) })
	wiped := members.Where(func(a fleet.Answer) bool { return !hasEtcdDisk(installOf[a.Node.Name]) })
	if unsure := members.Where(func(a fleet.Answer) bool { return hasEtcdDisk(installOf[a.Node.Name]) }); len(unsure) > 0 && len(answers.Voters()) == 0 {
		o.say("Any etcd data of %s is kept only if it is on the etcdDisk already.", fleet.Names(unsure))
	}
	switch {
	case len(wiped) == 0 || len(answers.Voters()) > 0:
	case slices.ContainsFunc(answers, holdsData):
		o.say("warning: etcd has no quorum, and reimaging %s does not bring it back; that takes `rekindle recover`", fleet.Names(wiped))
	default:
		o.say("No node that answers holds etcd data. If there is any on %s, it is lost.", fleet.Names(wiped))
	}
}

// CancelAll disarms every machine, also one that is no longer in the cluster file.
func (o *Operator) CancelAll() error {
	armed, err := o.Armings.All()
	nodes := o.Fleet.Declared()
	for _, name := range slices.Sorted(maps.Keys(armed)) {
		var node fleet.Node
		if node.Name = name; !among(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	return errors.Join(err, o.Cancel(nodes))
}

// Cancel disarms nodes.
func (o *Operator) Cancel(nodes []fleet.Node) error {
	var failed error
	for _, node := range nodes {
		a, err := o.Armings.Cancel(node.Name)
		if leak := a.Leak(); leak != "" {
			o.say("warning: %s: %s", node, leak)
		}
		switch {
		case err != nil:
			failed = errors.Join(failed, fmt.Errorf("disarming %s: %w", node, err))
		case !a.Installed && a.Address.IsValid():
			fmt.Fprintf(o.Results, "%s is disarmed, but its installer has started, and may be writing the disk.\n", node)
		case a.Pending(time.Now()):
			fmt.Fprintf(o.Results, "%s is disarmed.\n", node)
		default:
			fmt.Fprintf(o.Results, "%s was not armed.\n", node)
		}
	}
	return failed
}

// Installs returns what a netboot would do to each node, or all that is in the way.
func Installs(ctx context.Context, folder *netboot.Folder, w *workspace.Workspace, nodes []fleet.Node) ([]netboot.Install, error) {
	declared := map[string]generator.Node{}
	for _, n := range w.Cluster.Nodes() {
		declared[n.Name] = n
	}
	var installs []netboot.Install
	hindered := map[string][]fleet.Node{}
	for _, node := range nodes {
		n, ok := declared[node.Name]
		if !ok {
			return nil, fmt.Errorf("%s is not a node of the cluster file, so it has no config to install", node)
		}
		install, err := folder.Prepare(ctx, n, w.Root.Fingerprint(), node.Generation)
		if err == nil {
			err = folder.CheckPins(ctx, n, w.Lock.Artifacts)
		}
		if err != nil {
			hindered[err.Error()] = append(hindered[err.Error()], node)
		}
		installs = append(installs, install)
	}
	var failed error
	for _, cause := range slices.Sorted(maps.Keys(hindered)) {
		failed = errors.Join(failed, fmt.Errorf("cannot reimage %s: %s", fleet.Names(hindered[cause]), cause))
	}
	return installs, failed
}
