package fleettest

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

// AddPool declares a pool.
func (c *Cluster) AddPool(name string) {
	c.Fleet.Pools = append(c.Fleet.Pools, fleet.Node{Identity: pki.Identity{Name: name, Generation: 1, Roles: []pki.Role{pki.Worker}}})
}

// AddClone starts a clone that has joined, and that only the control planes know of. Its MAC address
// and its address end in a number, and it is forgotten after an hour.
func (c *Cluster) AddClone(pool string, number byte) *Machine {
	owner, _ := c.Fleet.Pool(pool)
	node := fleet.Node{Identity: owner.Identity, Address: netip.AddrFrom4([4]byte{198, 51, 100, number}), Pool: pool, ForgetAfter: time.Hour}
	node.Name = plan.CloneName(pool, [6]byte{0x52, 0x54, 0, 0, 0, number})
	m := newMachine(c, node, nil)
	m.Status.Pool = pool
	m.serve(must.Get(ownSecrets()), owner.Identity)
	c.machines = append(c.machines, m)
	c.Clones.Enrolled = append(c.Clones.Enrolled, nodeapi.EnrolledClone{Name: node.Name, Address: node.Address, Pool: owner.Identity, ForgetAfter: node.ForgetAfter})
	return m
}

func (m *Machine) listClones(out *json.Encoder, _ http.ResponseWriter, _ *http.Request) error {
	return out.Encode(m.cluster.Clones)
}

func (m *Machine) forgetClone(out *json.Encoder, _ http.ResponseWriter, r *http.Request) error {
	var query nodeapi.Forgetting
	if err := json.NewDecoder(r.Body).Decode(&query); err != nil {
		return err
	}
	m.record("forget " + query.Name)
	clones := &m.cluster.Clones
	clones.Enrolled = slices.DeleteFunc(clones.Enrolled, func(clone nodeapi.EnrolledClone) bool { return clone.Name == query.Name })
	return out.Encode(struct{}{})
}
