// Package bmc switches machines on and off through their management controllers, by Redfish or IPMI.
package bmc

import (
	"context"
	"fmt"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
)

// callTimeout bounds one exchange. Some controllers take ten seconds for a login.
const callTimeout = 45 * time.Second

// protocol is a way to talk to a controller.
type protocol interface {
	powered(context.Context) (bool, error)
	identify(context.Context) (Identity, error)
	setPower(ctx context.Context, on bool) error
	netbootOnce(context.Context) error
}

// Controller is that of one node.
type Controller struct {
	// Declared is what the cluster file says of the machine.
	Declared Machine
	host     string
	protocol protocol
}

// Of returns the controllers of the nodes that have one, by name. Nothing is read or dialled before one is used.
func Of(cluster *generator.Cluster) map[string]*Controller {
	all, declared := map[string]*Controller{}, cluster.BMCs()
	for _, n := range cluster.Nodes() {
		if b, ok := declared[n.Name]; ok {
			c := &Controller{Declared: Machine{Name: n.Name, MACs: n.MACs, Pinned: b.UUID}, host: b.Address.Host, protocol: redfishBMC{b}}
			if b.Address.Scheme == "ipmi" {
				c.protocol = ipmiBMC{b}
			}
			all[n.Name] = c
		}
	}
	return all
}

func (c *Controller) String() string {
	return fmt.Sprintf("the BMC of %s (%s)", c.Declared.Name, c.host)
}

func (c *Controller) call(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := do(ctx); err != nil {
		return fmt.Errorf("%s: %w", c, err)
	}
	return nil
}

// Powered reports whether the machine is on, or not yet quite off.
func (c *Controller) Powered(ctx context.Context) (on bool, err error) {
	err = c.call(ctx, func(ctx context.Context) error { on, err = c.protocol.powered(ctx); return err })
	return on, err
}

// Identify returns what the controller says of its machine.
func (c *Controller) Identify(ctx context.Context) (id Identity, err error) {
	err = c.call(ctx, func(ctx context.Context) error { id, err = c.protocol.identify(ctx); return err })
	return id, err
}

// SetPower switches the machine on, or cuts its power. It does not wait.
func (c *Controller) SetPower(ctx context.Context, on bool) error {
	return c.call(ctx, func(ctx context.Context) error { return c.protocol.setPower(ctx, on) })
}

// NetbootOnce has the next boot be from the network. IPMI forgets that unless the machine is switched on within a minute.
func (c *Controller) NetbootOnce(ctx context.Context) error {
	return c.call(ctx, c.protocol.netbootOnce)
}
