package reboot

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/bmc"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
)

const (
	bmcsAtOnce = 32
	// bmcPoll is the pause between two questions to a BMC, which is a small computer.
	bmcPoll = 2 * time.Second
	// shutdownWithin is how long a machine may hang in its shutdown before its power is cut.
	shutdownWithin = 5 * time.Minute
)

// switched is a machine whose BMC has been checked.
type switched struct {
	*bmc.Controller
	// on is what the BMC said then, and sure is true if it proved to be the node's.
	on, sure bool
}

// checkBMCs gives each of the nodes its BMC, if it has one, and refuses one that belongs to another machine.
func (o *Operator) checkBMCs(ctx context.Context, restarts []*restart) error {
	restarts = slices.DeleteFunc(slices.Clone(restarts), func(r *restart) bool { return o.BMCs[r.node.Name] == nil })
	if len(restarts) == 0 {
		return nil
	}
	var machines []bmc.Machine
	for _, a := range o.Fleet.Survey(ctx, o.Fleet.Declared()) {
		machine := bmc.Machine{Name: a.Node.Name}
		if controller := o.BMCs[a.Node.Name]; controller != nil {
			machine = controller.Declared
		}
		if machine.Answers = a.Answered(); a.Status.System != nil {
			machine.UUID = bmc.ParseUUID(a.Status.System.UUID)
		}
		machines = append(machines, machine)
	}
	var calls errgroup.Group
	calls.SetLimit(bmcsAtOnce)
	failures := make([]error, len(restarts))
	for i, r := range restarts {
		calls.Go(func() error {
			r.bmc = &switched{Controller: o.BMCs[r.node.Name]}
			id, err := r.bmc.Identify(ctx)
			if failures[i], r.bmc.on = err, id.On; err == nil {
				own := machines[slices.IndexFunc(machines, func(m bmc.Machine) bool { return m.Name == r.node.Name })]
				if r.bmc.sure, err = id.Belongs(own, machines); err != nil {
					failures[i] = fmt.Errorf("%s: %w", r.bmc, err)
				}
			}
			return nil
		})
	}
	_ = calls.Wait() // each keeps its own error
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	if unsure := slices.DeleteFunc(restarts, func(r *restart) bool { return r.bmc.sure }); len(unsure) > 0 {
		o.say("Nothing proves that the BMC is the right one for %s; bmc.uuid would.", fleet.Names(unsure))
	}
	return nil
}

// powerDown follows a node that was told to power itself off.
func (r *restart) powerDown(ctx context.Context) error {
	began := time.Now()
	return r.await(ctx, func(ctx context.Context) (nodeapi.Wait, error) {
		fleet.Pause(ctx, bmcPoll)
		if !r.accepted { // the order may have been lost on its way
			if wait, err := r.goDown(ctx); err != nil || wait.For != "" {
				return wait, err
			}
		}
		on, err := r.bmc.Powered(ctx)
		// A BMC that still says "on" may be that of another machine.
		if on && r.bmc.sure && time.Since(began) > shutdownWithin {
			err = r.bmc.SetPower(ctx, false)
		}
		wait := nodeapi.Wait{For: "it to power off", Remedy: "if this lasts, see its console, and check bmc.address"}
		if err != nil {
			wait.Error = err.Error()
		} else if !on {
			return nodeapi.Wait{}, nil
		}
		return wait, nil
	})
}

// setPower returns once the BMC says that it is done.
func (r *restart) setPower(ctx context.Context, on bool) error {
	if err := r.bmc.SetPower(ctx, on); err != nil {
		return err
	}
	return r.await(ctx, func(ctx context.Context) (nodeapi.Wait, error) {
		wait := nodeapi.Wait{For: "its BMC to switch the power", Remedy: "if this lasts, see the BMC's own log"}
		if now, err := r.bmc.Powered(ctx); err != nil {
			wait.Error = err.Error()
		} else if now == on {
			return nodeapi.Wait{}, nil
		}
		fleet.Pause(ctx, bmcPoll)
		return wait, nil
	})
}

// powerOn boots a machine that is off: from the network, if it is to be installed.
func (r *restart) powerOn(ctx context.Context) error {
	if r.install != nil {
		if err := r.bmc.NetbootOnce(ctx); err != nil {
			return err
		}
	}
	return r.setPower(ctx, true)
}

// coldStart boots a machine whatever state it is in.
func (r *restart) coldStart(ctx context.Context) error {
	if r.bmc.on {
		if err := r.setPower(ctx, false); err != nil {
			return err
		}
	}
	return r.powerOn(ctx)
}

// Action is what is done to a machine's power.
type Action string

// The actions.
const (
	PowerStatus Action = "status"
	PowerOn     Action = "on"
	PowerOff    Action = "off"
	PowerCycle  Action = "cycle"
)

// Power switches one machine. A node that answers is drained and shuts down in order, unless force is set. That also skips the
// question whether the cluster can spare it.
func (o *Operator) Power(ctx context.Context, node fleet.Node, action Action, force bool) error {
	if o.BMCs[node.Name] == nil {
		return fmt.Errorf("%s has no bmc in the cluster file", node)
	}
	r := &restart{Operator: o, node: node, staysOff: action == PowerOff}
	if err := o.checkBMCs(ctx, []*restart{r}); err != nil {
		return err
	}
	answers := o.survey(ctx, node)
	now, state := answers.Of(node), "on"
	var err error
	switch {
	case action == PowerStatus && r.bmc.on:
		state = map[bool]string{true: "on, and answers", false: "on, and silent"}[now.Answered()]
	case action == PowerStatus, action == PowerOff && !r.bmc.on:
		state = "powered off"
	case action == PowerOn && r.bmc.on:
	case action != PowerOff && o.notArmed(node) != nil:
		return o.notArmed(node)
	case !r.bmc.on:
		err = r.powerOn(ctx)
	case now.Answered() && !force:
		err = r.powerInOrder(ctx, answers)
	default:
		err = r.cutPower(ctx, answers, force)
	}
	if r.staysOff {
		state = "powered off"
	}
	if err == nil {
		fmt.Fprintf(o.Results, "%s is %s.\n", node, state)
	}
	return err
}

func (r *restart) powerInOrder(ctx context.Context, answers fleet.Answers) error {
	err := knowSystems([]*restart{r}, answers)
	if err == nil {
		err = r.reviewAll(ctx, []*restart{r}, answers)
	}
	if err != nil {
		return fmt.Errorf("%w; --force cuts its power all the same", err)
	}
	if err := r.Confirm(fmt.Sprintf("Drain %s and power it %s?", r.node, r.powerGoal())); err != nil {
		return err
	}
	return r.take(ctx)
}

func (r *restart) powerGoal() string {
	return map[bool]string{true: "off", false: "off and on again"}[r.staysOff]
}

func (r *restart) cutPower(ctx context.Context, answers fleet.Answers, force bool) error {
	spare := func(answers fleet.Answers) error {
		if _, err := answers.SpareUnheard(r.node, quorum.Restart); err != nil && !force {
			return fmt.Errorf("%w; nothing was changed, and --force cuts its power all the same", err)
		}
		return nil
	}
	if err := spare(answers); err != nil {
		return err
	}
	if err := r.Confirm(fmt.Sprintf("Switch %s %s, with no drain and no shutdown?", r.node, r.powerGoal())); err != nil {
		return err
	}
	// The question may have stood for long.
	if err := spare(r.survey(ctx, r.node)); err != nil {
		return err
	}
	if r.staysOff {
		return r.setPower(ctx, false)
	}
	return r.coldStart(ctx)
}
