package scenario

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// StartApply runs "rekindle apply" in the background, and serves the release that it asks for.
func (c *Cluster) StartApply(flags ...string) *Command {
	c.T.Helper()
	c.Must(c.Site.ServeRelease(c.T.Context()))
	c.Logf("apply")
	return c.Background(append([]string{"apply", "--yes", "--timeout", Patience.String()}, flags...)...)
}

// Apply runs "rekindle apply", which must end with this exit status and say all of these texts.
func (c *Cluster) Apply(exit int, texts ...string) Result {
	c.T.Helper()
	start := time.Now()
	r := c.Ends(c.StartApply(), exit, texts...)
	c.Logf("apply took %.1f s", time.Since(start).Seconds())
	return r
}

// Ends waits for a command, which must end with this exit status and say all of these texts.
func (c *Cluster) Ends(command *Command, exit int, texts ...string) Result {
	c.T.Helper()
	r := command.Wait()
	if err := Contains(r.String(), texts...); r.Exit != exit || err != nil {
		c.T.Fatalf("got the exit status %d; want %d and %q:\n%s", r.Exit, exit, texts, r)
	}
	return r
}

// PlanOf asks a node which plan it runs.
func (c *Cluster) PlanOf(ctx context.Context, name string) (nodeapi.PlanStatus, error) {
	status, err := c.Status(ctx, name)
	if err != nil {
		return nodeapi.PlanStatus{}, fmt.Errorf("%s: %w", name, err)
	}
	return status.Plan, nil
}

// RunPlan waits until these nodes have joined on the plan with a serial, and are trying no other.
func (c *Cluster) RunPlan(serial int, names ...string) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%s run plan %d", strings.Join(names, ", "), serial), func(ctx context.Context) error {
		for _, name := range names {
			p, err := c.PlanOf(ctx, name)
			if err != nil {
				return err
			}
			if p.Why == "" || p.Good.Serial != serial || !p.Trial.IsZero() {
				return fmt.Errorf("%s has %+v", name, p)
			}
		}
		return nil
	})
	c.Joined(names...)
}

// Invocations maps "NODE UNIT", for each component on these nodes, to a text that a restart changes.
type Invocations map[string]string

// Invocations reads them now.
func (c *Cluster) Invocations(names ...string) Invocations {
	c.T.Helper()
	all := Invocations{}
	for _, name := range names {
		shown := c.Exec(name, `systemctl show -p Id -p InvocationID 'kube*.service' etcd.service containerd.service rekindle-balancer.service`)
		for unit := range strings.SplitSeq(shown, "\n\n") {
			lines := strings.Fields(unit)
			slices.Sort(lines)
			if len(lines) != 2 {
				c.T.Fatalf("systemctl on %s shows %q", name, unit)
			}
			all[name+" "+strings.TrimPrefix(lines[0], "Id=")] = lines[1]
		}
	}
	return all
}

// Restarted requires that exactly these, each "NODE UNIT", have restarted on the nodes of before.
func (c *Cluster) Restarted(before Invocations, want ...string) {
	c.T.Helper()
	var names, got []string
	for key := range before {
		name, _, _ := strings.Cut(key, " ")
		names = append(names, name)
	}
	slices.Sort(names)
	now := c.Invocations(slices.Compact(names)...)
	for key, invocation := range before {
		if now[key] != invocation {
			got = append(got, key)
		}
	}
	slices.Sort(got)
	if want = slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		c.T.Errorf("restarted: %q; want %q", got, want)
	}
}
