package clone

import (
	"context"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/enrol"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	statePath    = plan.StateDir + "/clone.json"
	hostnamePath = "/etc/hostname"
)

// before returns who the machine, or the template that it was cloned from, last was.
func before() plan.Clone {
	last, _ := durable.Load[plan.Clone](statePath) // if unreadable, it starts afresh
	return last
}

// Find looks at the machine that has a pool's plan. It changes nothing.
func Find(p *plan.Plan) (Finding, error) {
	all, err := links(p.Cluster.PodRanges)
	if err != nil {
		return Finding{}, err
	}
	return Choose(p.Node.Pool, all, before()), nil
}

// Become drops what the disk holds under another name or address, and gives the units the new ones.
// stop stops whatever runs with the old.
func Become(ctx context.Context, c plan.Clone, stop func(context.Context) error) error {
	if last := before(); !last.Equal(c) {
		outdated := plan.KubeletServingCertPath
		if last.Name != c.Name {
			outdated = plan.KubeletCertDir
		}
		if err := stop(ctx); err != nil {
			return err
		}
		if err := errors.Join(enrol.Forget(), os.RemoveAll(outdated)); err != nil {
			return err
		}
		if err := durable.Save(statePath, c); err != nil {
			return err
		}
	}
	return durable.Write(plan.CloneEnvPath, 0o644, []byte(c.Environment()))
}

// SetHostname names the host after the clone, unless the user's files name it. That is a courtesy to
// people: nothing in the cluster reads it.
func SetHostname(ctx context.Context, p *plan.Plan) error {
	if slices.ContainsFunc(p.Files, func(f plan.File) bool { return f.Path == hostnamePath }) {
		return nil
	}
	if err := unix.Sethostname([]byte(p.Node.Name)); err != nil {
		return err
	}
	if content := []byte(p.Node.Name + "\n"); !durable.Holds(hostnamePath, content) {
		return errors.Join(durable.Write(hostnamePath, 0o644, content), host.Relabel(ctx, hostnamePath))
	}
	return nil
}
