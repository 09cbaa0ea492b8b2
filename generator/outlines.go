package generator

import (
	"cmp"
	"fmt"

	"github.com/rekindle-k8s/rekindle/generator/internal/planner"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Outlines returns, for each node and pool, the outline of the plan that Generate would make with the
// firstboot that the lock names. It makes no config, and needs only the public half of the secrets.
func Outlines(c *Cluster, secrets *pki.Secrets, lock Lock) (map[string]string, error) {
	cluster, found := c.file.WithPasswords()
	if found.HasErrors() {
		return nil, export(found)
	}
	firstboot := map[spec.Arch]string{}
	for _, n := range cluster.Machines() {
		firstboot[n.Arch] = cmp.Or(lock.Firstboot[string(n.Arch)], "one that no node runs")
	}
	p, err := newPlanner(cluster, secrets, lock, firstboot)
	if err != nil {
		return nil, err
	}
	outlines := map[string]string{}
	for _, n := range cluster.Machines() {
		planned, err := p.Node(n, lock.Nodes[n.Name].nextGeneration())
		if err != nil {
			return nil, err
		}
		outlines[n.Name] = planned.Plan.Outline(planned.Firstboot)
	}
	return outlines, nil
}

func newPlanner(cluster *spec.Cluster, secrets *pki.Secrets, lock Lock, firstboot map[spec.Arch]string) (*planner.Planner, error) {
	p, err := planner.New(cluster, planner.Inputs{
		Secrets: secrets, Firstboot: firstboot, Digests: lock.Artifacts, Archives: lock.archives(), Issuers: lock.Issuers,
	})
	if err != nil {
		return nil, fmt.Errorf("planning the cluster: %w", err)
	}
	return p, nil
}
