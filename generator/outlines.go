package generator

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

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
	secrets, err := secrets.Public() // so that nothing is signed in vain
	if err != nil {
		return nil, err
	}
	p, err := newPlanner(cluster, secrets, lock, firstboot)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	outlines := map[string]string{}
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for _, n := range cluster.Machines() {
		workers.Go(func() error {
			planned, err := p.Node(n, lock.Nodes[n.Name].nextGeneration())
			if err != nil {
				return err
			}
			outline := planned.Plan.Outline(planned.Firstboot)
			mu.Lock()
			defer mu.Unlock()
			outlines[n.Name] = outline
			return nil
		})
	}
	return outlines, workers.Wait()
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
