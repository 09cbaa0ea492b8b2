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
)

const (
	poll = 250 * time.Millisecond
	// explainEvery is how often a wait that lasts is shown with its error and remedy.
	explainEvery = 30 * time.Second
	// orderTimeout covers the node's own call to etcd.
	orderTimeout = 2 * fleet.CallTimeout
)

// turn is one node's way down and up again.
type turn struct {
	*Operator
	node fleet.Node
	// install is nil for a plain reboot, and expires is how long its arming lasts.
	install *netboot.Install
	expires time.Duration
	// undrained is true if the operator has agreed to do without a drain.
	undrained bool

	before fleet.Answer
	// cordoned has no API until the Node may have been cordoned.
	cordoned drain.Node
	armed    bool
	// ordered is true once the node may have been told to reboot, and accepted once it has said so.
	ordered, accepted bool
}

func (t *turn) String() string { return t.node.Name }

// losesEtcd goes by the node's own word, since an etcdDisk may have been declared after its install.
func (t *turn) losesEtcd(now fleet.Answer) bool {
	return t.install != nil && (!hasEtcdDisk(t.install) || t.install.EtcdDisk != now.Status.EtcdDisk)
}

func hasEtcdDisk(install *netboot.Install) bool { return install.EtcdDisk != plan.DiskSelector{} }

func (t *turn) take(ctx context.Context) error {
	err := t.drain(ctx)
	if err == nil {
		err = t.await(ctx, t.goDown)
	}
	if err != nil && !t.ordered {
		return t.giveUp(ctx, err)
	}
	if err == nil {
		err = t.await(ctx, t.comeBack)
	}
	return err
}

// await repeats a step until that names nothing to wait for.
func (t *turn) await(ctx context.Context, step func(context.Context) (nodeapi.Wait, error)) error {
	ctx, cancel := fleet.Within(ctx, t.Timeout)
	defer cancel()
	last, said := nodeapi.Wait{For: "an answer"}, time.Now()
	for {
		wait, err := step(ctx)
		switch {
		case err == nil && wait.For == "":
			return nil
		case fleet.Ended(ctx) && t.ordered:
			return fmt.Errorf("%w; %s is %s; it carries on by itself, and `rekindle wait` follows it", context.Cause(ctx), t.node, last)
		case fleet.Ended(ctx):
			return fmt.Errorf("%w; %s is %s", context.Cause(ctx), t.node, last)
		case err != nil:
			return err
		case wait.For != last.For:
			t.say("%s: waiting for %s", t.node, wait.For)
			said = time.Now()
		case time.Since(said) > explainEvery:
			t.say("%s: %s", t.node, wait)
			said = time.Now()
		}
		last = wait
		fleet.Pause(ctx, poll)
	}
}

// spared waits out a passing fault, such as the election that the node before has caused.
func (t *turn) spared(answers fleet.Answers) nodeapi.Wait {
	now := answers.Of(t.node)
	if _, err := spare(now, answers, t.losesEtcd(now)); err != nil {
		return nodeapi.Wait{For: "the cluster to be able to spare it", Error: err.Error()}
	}
	return nodeapi.Wait{}
}

func (t *turn) drain(ctx context.Context) error {
	err := t.await(ctx, func(ctx context.Context) (nodeapi.Wait, error) {
		answers := t.survey(ctx, t.node)
		if wait := t.spared(answers); wait.For != "" {
			return wait, nil
		}
		t.before = answers.Of(t.node)
		node, ok, err := t.drainOf(t.node, answers)
		if err != nil || !ok && t.undrained {
			return nodeapi.Wait{}, err
		} else if !ok {
			return nodeapi.Wait{For: "a ready API server", Remedy: "see `rekindle status`"}, nil
		}
		t.cordoned = node
		if err := node.CordonForReboot(ctx, t.before.Status.BootID); err != nil {
			return nodeapi.Wait{For: "its cordon", Error: err.Error()}, nil
		}
		return nodeapi.Wait{}, nil
	})
	if err != nil || t.cordoned.API == nil {
		return err
	}
	ctx, cancel := fleet.Within(ctx, t.Timeout)
	defer cancel()
	t.say("%s: draining", t.node)
	return t.cordoned.Evict(ctx, func(obstacle string) { t.say("%s: waiting for %s", t.node, obstacle) })
}

// goDown checks again before each order, since a drain may take long.
func (t *turn) goDown(ctx context.Context) (nodeapi.Wait, error) {
	answers := t.survey(ctx, t.node)
	now := answers.Of(t.node)
	rebooted := now.Answered() && now.Status.BootID != t.before.Status.BootID
	switch {
	case t.ordered && (rebooted || !now.Answered()):
		return nodeapi.Wait{}, nil
	case rebooted:
		return nodeapi.Wait{}, fmt.Errorf("%s has rebooted by itself since its drain began; run this again", t.node)
	}
	if wait := t.spared(answers); wait.For != "" {
		return wait, nil
	}
	request := nodeapi.Reboot{BootID: t.before.Status.BootID}
	if t.install != nil {
		request.NetbootFrom = t.install.MACs
		if !t.armed {
			if !t.Armings.Served() {
				return nodeapi.Wait{For: "`rekindle serve` to run again"}, nil
			}
			if err := t.Armings.Put(t.node.Name, arming.New(t.install.Target, time.Now().Add(t.expires))); err != nil {
				return nodeapi.Wait{}, err
			}
			t.armed = true
		}
	}
	// An interrupt must not leave it open whether the node is going down.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), orderTimeout)
	defer cancel()
	answer, err := t.Fleet.Client(t.node).Reboot(ctx, request)
	refusal, refused := errors.AsType[*nodeapi.Error](err)
	switch {
	case refused && refusal.Code == nodeapi.CodeNotYet:
		return nodeapi.Wait{For: "its turn", Error: err.Error()}, nil
	case refused:
		return nodeapi.Wait{}, fleet.Explain(t.node, err)
	}
	t.ordered = true
	if err != nil {
		return nodeapi.Wait{For: "it to take the order to reboot", Error: err.Error()}, nil
	}
	t.accepted = true
	if answer.NetbootError != "" {
		t.say("%s: the network must come first in its boot order, since %s", t.node, answer.NetbootError)
	}
	return nodeapi.Wait{}, nil
}

func (t *turn) comeBack(ctx context.Context) (nodeapi.Wait, error) {
	now := t.Fleet.Survey(ctx, []fleet.Node{t.node})[0]
	if now.Answered() && now.Status.BootID == t.before.Status.BootID {
		if !t.accepted { // the order was lost on its way
			if wait, err := t.goDown(ctx); err != nil || wait.For != "" {
				return wait, err
			}
		}
		return nodeapi.Wait{For: "it to shut down", Remedy: "if this lasts, see its console"}, nil
	}
	if t.install != nil {
		a, err := t.Armings.Get(t.node.Name)
		switch {
		case err != nil:
			return nodeapi.Wait{}, err
		case a.Installed:
		case now.Answered():
			return nodeapi.Wait{}, errors.Join(fmt.Errorf("%s has booted from its disk without an install, so it is disarmed; the log of `rekindle serve` says why, or else the machine never asked: put the network first in its boot order", t.node), t.disarm())
		case a.Address.IsValid():
			return nodeapi.Wait{For: "the installer", Remedy: "`rekindle serve` logs its progress"}, nil
		case a.Failure != "":
			return nodeapi.Wait{}, fmt.Errorf("installing %s failed: %s; it stays armed and tries again when it next netboots, unless you run `rekindle reimage --cancel %[1]s`", t.node, a.Failure)
		case !a.Pending(time.Now()):
			return nodeapi.Wait{}, fmt.Errorf("%s is no longer armed, and has not netbooted; see its console", t.node)
		default:
			return nodeapi.Wait{For: "it to netboot", Remedy: "if this lasts, see its console and the log of `rekindle serve`"}, nil
		}
	}
	if back(t.before, now) {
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

func (t *turn) disarm() error {
	if !t.armed {
		return nil
	}
	if _, err := t.Armings.Cancel(t.node.Name); err != nil {
		return fmt.Errorf("%s is still armed: %w; run `rekindle reimage --cancel %[1]s`", t.node, err)
	}
	return nil
}

// giveUp puts the node back in service, also after an interrupt.
func (t *turn) giveUp(ctx context.Context, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fleet.CallTimeout)
	defer cancel()
	failed := t.disarm()
	if t.cordoned.API != nil {
		if err := t.cordoned.UncordonUnrebooted(ctx); err != nil {
			failed = errors.Join(failed, fmt.Errorf("%w; run `kubectl uncordon %s`", err, t.node))
		}
	}
	return errors.Join(fmt.Errorf("%w; %s was not rebooted", cause, t.node), failed)
}
