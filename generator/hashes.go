package generator

import (
	"cmp"
	"fmt"

	"github.com/rekindle-k8s/rekindle/generator/internal/planner"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/pki"
)

// PlanHashes returns, for each node and pool, the hash of the plan that Generate would make with the
// firstboot that the lock names. It makes no config, and so is much quicker. With only the public half of
// the secrets it needs the signature of each owner's present record: where that record changes, so does the hash.
func PlanHashes(c *Cluster, secrets *pki.Secrets, lock Lock, signatures map[string]string) (map[string]string, error) {
	cluster, found := c.file.WithPasswords()
	if found.HasErrors() {
		return nil, export(found)
	}
	firstboot := map[spec.Arch]string{}
	for _, n := range cluster.Machines() {
		firstboot[n.Arch] = cmp.Or(lock.Firstboot[string(n.Arch)], "one that no node runs")
	}
	p, err := newPlanner(cluster, secrets, lock, firstboot, signatures)
	if err != nil {
		return nil, err
	}
	hashes := map[string]string{}
	for _, n := range cluster.Machines() {
		planned, err := p.Node(n, lock.Nodes[n.Name].nextGeneration())
		if err == nil {
			hashes[n.Name], err = planned.Plan.Hash(planned.Firstboot)
		}
		if err != nil {
			return nil, err
		}
	}
	return hashes, nil
}

func newPlanner(cluster *spec.Cluster, secrets *pki.Secrets, lock Lock, firstboot map[spec.Arch]string, signatures map[string]string) (*planner.Planner, error) {
	p, err := planner.New(cluster, planner.Inputs{
		Secrets: secrets, Firstboot: firstboot, Digests: lock.Artifacts, Archives: lock.archives(), Issuers: lock.Issuers, Signatures: signatures,
	})
	if err != nil {
		return nil, fmt.Errorf("planning the cluster: %w", err)
	}
	return p, nil
}
