package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/trial"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/certs"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

func (a *agent) status() nodeapi.Status {
	status := nodeapi.Status{
		Identity: a.plan.Node.Identity, Cluster: a.plan.Cluster.Name, Serial: a.serial,
		Time: time.Now(), Started: a.started, Booted: booted(), Steps: a.board.Steps(), Warnings: a.board.Warnings(),
		Epoch: a.follower.Picture.Get().Lineage.Epoch, Plan: a.plans.Status(), Retiring: certs.FindRetiring(a.plan, plan.KubeletDir).List(),
	}
	status.System, status.Patch = a.system.System(), a.patcher.Status()
	if pool := a.plan.Node.Pool; pool != nil {
		status.Pool = pool.Name
	}
	if disk := a.plan.Machine.EtcdDisk; disk != nil {
		status.EtcdDisk = *disk
	}
	status.BootID, _ = host.BootID() // the step "ready" reports a failure
	if a.removed() {
		status.Steps = slices.Insert(status.Steps, 0, nodeapi.Step{Name: nodeapi.StepRemoved, Wait: membership.Removed(a.plan.Node.Name), Since: a.started})
	}
	if a.controlPlane != nil {
		status.Revoked = map[string]int{}
		for name, grave := range a.peers.Tombstones.All() {
			if _, isCredential := pki.RevokedName(name); isCredential {
				status.Revoked[name] = grave.Generation
			}
		}
	}
	if a.member != nil {
		status.Backups = a.member.Backups()
		if state := a.member.Last.Get(); state.Holds != "" {
			status.Etcd, status.Epoch = &state, max(status.Epoch, state.Epoch)
		}
	}
	if c := a.controlPlane; c != nil && c.vip != nil {
		status.VIP = c.vip.State()
	}
	_, waiting := status.Current()
	status.Joined = !waiting
	return status
}

// WriteStatus asks the firstboot that runs on this machine.
func WriteStatus(ctx context.Context, to io.Writer, asJSON bool) error {
	c, err := loadConfig()
	if err == nil {
		err = c.useKeysOf(trial.State.Wanted)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, steady)
	defer cancel()
	client := nodeapi.NewClient(c.credentials, plan.Peer{Name: c.plan.Node.Name, Address: loopback}, nil)
	status, err := client.Status(ctx)
	if err != nil {
		return fmt.Errorf("firstboot does not answer: %w; see `journalctl -u %s`", err, plan.FirstbootUnit)
	}
	if asJSON {
		return json.NewEncoder(to).Encode(status)
	}
	state := "has not joined"
	if status.Joined {
		state = "has joined"
	}
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s %s cluster %s\n", status.Name, state, status.Cluster)
	for _, step := range status.Steps {
		line := "done"
		if !step.Done {
			line = step.Wait.String()
		}
		fmt.Fprintf(table, "%s\t%s\n", step.Name, line)
	}
	fmt.Fprintf(table, "serial\t%s\n", describePlan(status.Plan))
	if vip := status.VIP; vip != nil && vip.Held {
		fmt.Fprintf(table, "vip\tholds %s\n", vip.Address)
	} else if vip != nil {
		fmt.Fprintf(table, "vip\tdoes not hold %s: %s\n", vip.Address, cmp.Or(vip.Error, "another node has the lease"))
	}
	for _, warning := range status.Warnings {
		fmt.Fprintf(table, "warning\t%s\n", warning)
	}
	return table.Flush()
}

var (
	loopback = netip.MustParseAddr("127.0.0.1")
	booted   = sync.OnceValue(host.Booted)
)

func describePlan(p nodeapi.PlanStatus) string {
	line := fmt.Sprintf("runs plan %d", p.Good.Serial)
	if p.Why != "" {
		line += " because " + p.Why
	}
	if !p.Trial.IsZero() {
		line += fmt.Sprintf("; is trying plan %d", p.Trial.Serial)
	}
	if p.Failure.Error != "" {
		line += "; " + p.Failure.Account()
	}
	return line
}
