package status

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-k8s/rekindle/internal/operate/bmc"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// Power is what a BMC says of its machine.
type Power string

// The answers.
const (
	PoweredOn  Power = "on"
	PoweredOff Power = "off"
)

// AddPower asks the BMCs of the nodes from whose addresses nothing has come back.
func (r *Report) AddPower(ctx context.Context, bmcs map[string]*bmc.Controller) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	var calls errgroup.Group
	calls.SetLimit(32)
	for i := range r.Nodes {
		row := &r.Nodes[i]
		if row.Reach != fleet.Off || bmcs[row.Name] == nil {
			continue
		}
		calls.Go(func() error {
			switch on, err := bmcs[row.Name].Powered(ctx); {
			case err != nil:
				row.Warnings = append(row.Warnings, "it is not known whether it has power: "+err.Error())
			case on:
				row.Power, row.Wait.Remedy = PoweredOn, "it has power, so it is booting, hung or cut off; see its console, or run `rekindle power "+row.Name+" cycle`"
			default:
				row.Power, row.Wait.Error, row.Wait.Remedy = PoweredOff, "it is powered off", "run `rekindle power "+row.Name+" on`"
			}
			return nil
		})
	}
	_ = calls.Wait() // each keeps its own error
}
