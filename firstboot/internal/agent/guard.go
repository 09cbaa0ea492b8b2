package agent

import (
	"context"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/trial"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Guard sees the trial of a new plan to its end.
func Guard(ctx context.Context) error {
	c, err := loadConfig()
	if err == nil {
		// The plan on trial is at most one phase of a rotation ahead, so it accepts these.
		err = c.useKeysOf(func(s trial.State) plan.Ref { return s.Good })
	}
	if err == nil {
		err = c.resolve()
	}
	if err != nil {
		return err
	}
	name := c.plan.Node.Name
	// By its owner's name alone, since a clone may be given another address in this boot.
	client := nodeapi.NewClient(c.credentials, plan.Peer{Name: c.plan.Node.Owner().Name, Address: loopback}, nil)
	guard := trial.Guard{Store: c.store, System: trial.Machine{Manager: units.New(c.plan)}, Status: client.Status, Node: name}
	return guard.Run(ctx)
}
