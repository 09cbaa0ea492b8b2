package reboot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/deliver/netboot"
	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
	"github.com/rekindle-k8s/rekindle/pki"
)

const (
	poll = 250 * time.Millisecond
	// explainEvery is how often a wait that lasts is shown with its error and remedy.
	explainEvery = 30 * time.Second
	// patchHangs is how long one phase of a patch lasts before a reboot may cut it short.
	patchHangs = 30 * time.Minute
	// orderTimeout covers the node's own calls to etcd and to the other members.
	orderTimeout = 3 * fleet.CallTimeout
)

// restart is one node's way down and up again.
type restart struct {
	*Operator
	node fleet.Node
	// install is nil for a plain reboot, and expires is how long its arming lasts.
	install *netboot.Install
	expires time.Duration
	// undrained is true if the operator has agreed to do without a drain.
	undrained bool
	// bmc is nil unless that is to power the machine on again. With staysOff nothing does.
	bmc      *switched
	staysOff bool

	before fleet.Answer
	// cordoned has no API until the Node may have been cordoned.
	cordoned drain.Node
	// warned is true once a leak of its config has been reported.
	armed, warned bool
	// dark is true while the machine is off or on its way there, and will not come back by itself.
	dark bool
	// ordered is true once the node may have been told to reboot, and accepted once it has said so.
	ordered, accepted bool
}

func (r *restart) String() string { return r.node.Name }

// losesEtcd goes by the node's own word, since an etcdDisk may have been declared after its install.
func (r *restart) losesEtcd(now fleet.Answer) bool {
	return r.install != nil && (!hasEtcdDisk(r.install) || r.install.EtcdDisk != now.Status.EtcdDisk)
}

func (r *restart) absence(now fleet.Answer) quorum.Absence {
	if r.node.Has(pki.Etcd) && r.losesEtcd(now) {
		return quorum.Reimage
	}
	return quorum.Restart
}

func hasEtcdDisk(install *netboot.Install) bool { return install.EtcdDisk != plan.DiskSelector{} }

func (r *restart) take(ctx context.Context) error {
	err := r.drain(ctx)
	if err == nil {
		err = r.await(ctx, r.goDown)
	}
	if err != nil && !r.ordered {
		return r.giveUp(ctx, err)
	}
	if r.dark = r.bmc != nil; r.dark {
		if err == nil {
			err = r.powerDown(ctx)
		}
		if err == nil && !r.staysOff {
			err = r.powerOn(ctx)
		}
		if r.dark = false; err != nil {
			return fmt.Errorf("%w; %s may be left off, so run this again", err, r.node)
		}
	}
	if err == nil && !r.staysOff {
		err = r.await(ctx, r.comeBack)
	}
	return err
}

// await repeats a step until that names nothing to wait for.
func (r *restart) await(ctx context.Context, step func(context.Context) (nodeapi.Wait, error)) error {
	ctx, cancel := fleet.Within(ctx, r.Timeout)
	defer cancel()
	last, said := nodeapi.Wait{For: "an answer"}, time.Now()
	for {
		wait, err := step(ctx)
		switch {
		case err == nil && wait.For == "":
			return nil
		case fleet.Ended(ctx) && r.ordered && !r.dark:
			return fmt.Errorf("%w; %s is %s; it carries on by itself, and `rekindle wait` follows it", context.Cause(ctx), r.node, last)
		case fleet.Ended(ctx):
			return fmt.Errorf("%w; %s is %s", context.Cause(ctx), r.node, last)
		case err != nil:
			return err
		case wait.For != last.For:
			r.say("%s: waiting for %s", r.node, wait.For)
			said = time.Now()
		case time.Since(said) > explainEvery:
			r.say("%s: %s", r.node, wait)
			said = time.Now()
		}
		last = wait
		fleet.Pause(ctx, poll)
	}
}

// spared waits out a passing fault, such as the election that the node before has caused.
func (r *restart) spared(answers fleet.Answers) nodeapi.Wait {
	if status := answers.Of(r.node).Status; status.Patch.Phase.Disruptive() && status.Time.Sub(status.Patch.Since) < patchHangs {
		return nodeapi.Wait{For: "its patch to end", Error: status.Patch.Wait.String()}
	}
	if _, err := answers.Spare(r.node, r.absence(answers.Of(r.node))); err != nil {
		return nodeapi.Wait{For: "the cluster to be able to spare it", Error: err.Error()}
	}
	return nodeapi.Wait{}
}

func (r *restart) drain(ctx context.Context) error {
	err := r.await(ctx, func(ctx context.Context) (nodeapi.Wait, error) {
		answers := r.survey(ctx, r.node)
		if wait := r.spared(answers); wait.For != "" {
			return wait, nil
		}
		r.before = answers.Of(r.node)
		node, ok, err := r.drainOf(r.node, answers)
		if err != nil || !ok && r.undrained {
			return nodeapi.Wait{}, err
		} else if !ok {
			return nodeapi.Wait{For: "a ready API server", Remedy: "see `rekindle status`"}, nil
		}
		node.Reason = drain.ForReboot(r.before.Status.BootID)
		r.cordoned = node
		if err := node.Cordon(ctx); err != nil {
			return nodeapi.Wait{For: "its cordon", Error: err.Error()}, nil
		}
		return nodeapi.Wait{}, nil
	})
	if err != nil || r.cordoned.API == nil {
		return err
	}
	ctx, cancel := fleet.Within(ctx, r.Timeout)
	defer cancel()
	r.say("%s: draining", r.node)
	return r.cordoned.Evict(ctx, func(obstacle string) { r.say("%s: waiting for %s", r.node, obstacle) })
}

// goDown checks again before each order, since a drain may take long.
func (r *restart) goDown(ctx context.Context) (nodeapi.Wait, error) {
	answers := r.survey(ctx, r.node)
	now := answers.Of(r.node)
	rebooted := now.Answered() && now.Status.BootID != r.before.Status.BootID
	switch {
	case r.ordered && (rebooted || !now.Answered()):
		return nodeapi.Wait{}, nil
	case rebooted:
		return nodeapi.Wait{}, fmt.Errorf("%s has rebooted by itself since its drain began; run this again", r.node)
	}
	if wait := r.spared(answers); wait.For != "" {
		return wait, nil
	}
	request := nodeapi.Reboot{BootID: r.before.Status.BootID, LosesEtcd: r.losesEtcd(now), PowerOff: r.bmc != nil}
	if r.install != nil {
		if r.bmc == nil {
			request.NetbootFrom = r.install.MACs
		}
		if !r.armed {
			if !r.Armings.Served() {
				return nodeapi.Wait{For: "`rekindle serve` to run again"}, nil
			}
			if err := r.Armings.Put(r.node.Name, arming.New(r.install.Target, time.Now().Add(r.expires))); err != nil {
				return nodeapi.Wait{}, err
			}
			r.armed = true
		}
	}
	// An interrupt must not leave it open whether the node is going down.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), orderTimeout)
	defer cancel()
	answer, err := r.Fleet.Client(r.node).Reboot(ctx, request)
	refusal, refused := errors.AsType[*nodeapi.Error](err)
	switch {
	case refused && refusal.Code == nodeapi.CodeNotYet:
		return nodeapi.Wait{For: "its turn", Error: err.Error()}, nil
	case refused:
		return nodeapi.Wait{}, fleet.Explain(r.node, err)
	}
	r.ordered = true
	if err != nil {
		return nodeapi.Wait{For: "it to take the order to reboot", Error: err.Error()}, nil
	}
	r.accepted = true
	if answer.NetbootError != "" {
		r.say("%s: the network must come first in its boot order, since %s", r.node, answer.NetbootError)
	}
	return nodeapi.Wait{}, nil
}

func (r *restart) comeBack(ctx context.Context) (nodeapi.Wait, error) {
	now := r.Fleet.Survey(ctx, []fleet.Node{r.node})[0]
	if now.Answered() && now.Status.BootID == r.before.Status.BootID {
		if !r.accepted { // the order was lost on its way
			if wait, err := r.goDown(ctx); err != nil || wait.For != "" {
				return wait, err
			}
		}
		return nodeapi.Wait{For: "it to shut down", Remedy: "if this lasts, see its console"}, nil
	}
	if r.install != nil {
		a, err := r.Armings.Get(r.node.Name)
		if leak := a.Leak(); leak != "" && (a.Installed || now.Answered()) && !r.warned {
			r.say("warning: %s: %s", r.node, leak)
			r.warned = true
		}
		switch {
		case err != nil:
			return nodeapi.Wait{}, err
		case a.Installed:
		case now.Answered():
			return nodeapi.Wait{}, errors.Join(fmt.Errorf("%s has booted from its disk without an install, so it is disarmed; the log of `rekindle serve` says why, or else the machine never asked: put the network first in its boot order", r.node), r.disarm())
		case a.Address.IsValid():
			return nodeapi.Wait{For: "the installer", Remedy: "`rekindle serve` logs its progress"}, nil
		case a.Failure != "":
			return nodeapi.Wait{}, fmt.Errorf("installing %s failed: %s; it stays armed and tries again when it next netboots, unless you run `rekindle reimage --cancel %[1]s`", r.node, a.Failure)
		case !a.Pending(time.Now()):
			return nodeapi.Wait{}, fmt.Errorf("%s is no longer armed, and has not netbooted; see its console", r.node)
		default:
			return nodeapi.Wait{For: "it to netboot", Remedy: "if this lasts, see its console and the log of `rekindle serve`"}, nil
		}
	}
	if back(r.before, now) {
		return nodeapi.Wait{}, nil
	}
	wait := now.Wait()
	if !now.Answered() {
		wait.For = "it to boot"
		if now.Reach == fleet.Off {
			wait.Remedy = "if this lasts, see its console"
		}
	} else if wait.For == "" {
		wait = nodeapi.Wait{For: "its etcd member to vote", Error: now.Etcd().Error}
	}
	return wait, nil
}

func (r *restart) disarm() error {
	if !r.armed {
		return nil
	}
	if _, err := r.Armings.Cancel(r.node.Name); err != nil {
		return fmt.Errorf("%s is still armed: %w; run `rekindle reimage --cancel %[1]s`", r.node, err)
	}
	return nil
}

// giveUp puts the node back in service, also after an interrupt.
func (r *restart) giveUp(ctx context.Context, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fleet.CallTimeout)
	defer cancel()
	failed := r.disarm()
	if r.cordoned.API != nil {
		if err := r.cordoned.Uncordon(ctx); err != nil {
			failed = errors.Join(failed, fmt.Errorf("%w; run `kubectl uncordon %s`", err, r.node))
		}
	}
	return errors.Join(fmt.Errorf("%w; %s was not rebooted", cause, r.node), failed)
}
