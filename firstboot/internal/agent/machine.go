package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/trial"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/artifacts"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/disks"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/packages"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/settings"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/units"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/certs"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// clockSlack is how far behind the operator's clock a machine may be, for a config made just now.
const clockSlack = 5 * time.Minute

// machine has the steps that need no other node.
type machine struct {
	plan      *plan.Plan
	board     *steps.Board
	units     *units.Manager
	installer *artifacts.Installer
	disks     *disks.Mounter
	plans     *trial.Node
	clone     *cloneRole
	settings  *settings.Settler
	// leave comes before a change stops the API server. It is nil unless the node is a control plane.
	leave func(context.Context)

	// placed is true once the plan's files are, and prepared once the kernel is set up too.
	placed, prepared bool
	metadata         host.Table
	drift            host.Drift
	packages         *packages.Installer
}

func (m *machine) steps() []steps.Step {
	all := []steps.Step{
		{Name: nodeapi.StepClock, For: "the clock", Every: seldom, Check: func(context.Context) error {
			return checkClock(time.Now(), m.plan.Cluster.Created)
		}},
		{Name: nodeapi.StepAddress, For: "the declared address", Every: steady, Check: m.address},
	}
	if len(m.plan.Machine.DataDisks()) > 0 {
		all = append(all, steps.Step{Name: nodeapi.StepDisks, For: "its disks to be checked or formatted", Every: seldom, Check: m.disks.Ready})
	}
	all = append(all, []steps.Step{
		// All that may write to a disk comes after this step.
		{Name: nodeapi.StepHost, For: "the host to be prepared", After: after(nodeapi.StepDisks), Every: seldom, Check: m.host},
		{
			Name: nodeapi.StepPackages, For: "its packages", After: after(nodeapi.StepHost), Every: time.Hour, Wake: &m.packages.Changed,
			Check: m.packages.Packages,
		},
		// A key that was taken out waits for no other step.
		{Name: nodeapi.StepSettings, For: "its settings", Every: seldom, Wake: &m.board.Changed, Check: m.settle},
		{Name: nodeapi.StepInstall, For: "the downloads", Every: time.Hour, Wake: &m.installer.Changed, Check: func(context.Context) error {
			return m.installer.Need()
		}},
	}...)
	if len(m.plan.Certificates) > 0 {
		all = append(all, steps.Step{
			Name: nodeapi.StepCertificates, For: "its certificates to be issued", After: after(nodeapi.StepClock, nodeapi.StepHost),
			Every: min(time.Minute, m.plan.Cluster.CertLifetime/20), Check: m.certificates,
		})
	}
	return all
}

// checkClock keeps a machine with a dead clock from issuing certificates that nobody would accept.
func checkClock(now, created time.Time) error {
	if behind := created.Sub(now); behind > clockSlack {
		return steps.Wait("the clock to be set",
			fmt.Errorf("it says %s, which is %s before the cluster was created", now.UTC().Format(time.RFC3339), behind.Round(time.Second)),
			"give the machine a time server that it can reach (the key ntp), or set its hardware clock")
	}
	return nil
}

func (m *machine) address(ctx context.Context) error {
	if err := m.clone.place(ctx); err != nil {
		return err
	}
	for _, address := range m.plan.Node.Addresses {
		if _, err := host.LinkOf(address); err != nil {
			return err
		}
	}
	// A storage network that is down must not take the node out of the cluster.
	var missing []string
	for _, link := range m.plan.Machine.Links {
		for _, address := range link.Addresses {
			if found, err := host.LinkOf(address.Addr()); err != nil || found.Attrs().RawFlags&unix.IFF_LOWER_UP == 0 {
				missing = append(missing, address.String())
			}
		}
	}
	warning := ""
	if missing != nil {
		warning = "no link that is up has " + strings.Join(missing, " or ") + "; check its cable, and its entry in links"
	}
	m.board.Warn("links", warning)
	return host.WriteResolvConf(m.plan.Node.Addresses[0])
}

func (m *machine) settle(ctx context.Context) error {
	m.board.Warn("ntp", m.settings.Warning())
	err := m.settings.Settle(ctx, func() bool { return m.board.Done(nodeapi.StepPackages) })
	if m.plans.Decided() {
		return cmp.Or(err, m.settings.Admit(ctx))
	}
	return err
}

func (m *machine) host(ctx context.Context) error {
	if !m.prepared {
		if err := m.prepare(ctx); err != nil {
			return err
		}
		m.prepared = true
	}
	// A tool that hardens or tunes the machine may have set them since.
	if err := cmp.Or(host.SetSysctls(m.plan.Host.Sysctls), host.RaiseSysctls(m.plan.Host.SysctlFloors)); err != nil {
		return err
	}
	m.warnOfDrift()
	if !m.plan.Host.KeepSwap {
		if err := host.SwapOff(ctx); err != nil {
			return err
		}
	}
	for _, firewall := range []string{"firewalld", "ufw"} {
		warning := ""
		if host.FirewallActive(ctx, m.units, firewall) {
			warning = firewall + " is active and may block the cluster's ports and pod traffic; open them or turn it off"
		}
		m.board.Warn(firewall, warning)
	}
	if err := m.metadata.Load(host.MetadataRules()); err != nil {
		return steps.Wait("the rules that keep pods from the metadata service", err, "boot a kernel that has nf_tables")
	}
	return nil
}

// prepare is done once per run.
func (m *machine) prepare(ctx context.Context) error {
	// The files come first, since some may say where packages come from.
	if !m.placed {
		if err := m.place(ctx); err != nil {
			return err
		}
		m.placed = true
	}
	return m.packages.Modules(ctx)
}

// warnOfDrift only names files, since somebody may be at work on the machine, or an add-on may need them.
func (m *machine) warnOfDrift() {
	for text, paths := range map[string][]string{
		"these differ from its plan, until firstboot next starts: %s; make the change in the cluster file":                                               m.drift.Edited(),
		"these change its units, and are not in the cluster file: %s; delete them and restart those units, or add them to files":                         m.drift.DropIns(),
		"new pods get their network from %s, and not the built-in one; delete that and those pods, unless it is an add-on's that calls the built-in one": m.drift.NetworkConfigs(),
	} {
		warning := ""
		if len(paths) > 0 {
			warning = fmt.Sprintf(text, strings.Join(paths, ", "))
		}
		m.board.Warn(text, warning)
	}
}

func (m *machine) place(ctx context.Context) error {
	if err := host.SyncConfig(m.plan); err != nil {
		return err
	}
	if err := m.plans.Place(ctx, m.leave); err != nil {
		return err
	}
	written, err := host.WriteFiles(ctx, m.plan)
	for _, path := range written {
		if strings.HasPrefix(path, plan.Unit{}.Path()) {
			err = errors.Join(err, m.units.Reload(ctx))
			break
		}
	}
	return err
}

func (m *machine) certificates(context.Context) error {
	for _, want := range m.plan.Certificates {
		issuer, err := certs.Authority(m.plan, want.Issuer)
		if err != nil {
			return err
		}
		if err := certs.Ensure(want, issuer, time.Now(), m.plan.Cluster.CertLifetime); err != nil {
			return err
		}
	}
	return nil
}
