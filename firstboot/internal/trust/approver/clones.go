package approver

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

const (
	// deniedFor is how long a denial is news. A clone that is still there asks again well within it.
	deniedFor = time.Minute
	maxDenied = 100
)

// Clones answers the node API's questions about clones, for as long as an approver runs. The zero
// value is ready for use.
type Clones struct{ running atomic.Pointer[approver] }

var errNotRunning = &nodeapi.Error{Code: nodeapi.CodeNotYet, Message: "it has not read the records yet, since its API server is not ready"}

// List returns the clones as the approver last saw them, so it works while the API is away.
func (c *Clones) List() (nodeapi.Clones, error) {
	a := c.running.Load()
	if a == nil {
		return nodeapi.Clones{}, errNotRunning
	}
	entries, read := a.enrolled()
	if !read {
		return nodeapi.Clones{}, errNotRunning
	}
	list := nodeapi.Clones{Stale: !a.Serving(), Denied: denied(a.csrs.All(), time.Now())}
	for _, entry := range entries {
		if r := entry.Record; r.Pool != nil {
			list.Enrolled = append(list.Enrolled, nodeapi.EnrolledClone{Name: r.Name, Address: r.Addresses[0], Pool: r.Owner(), ForgetAfter: r.Pool.ForgetAfter})
		}
	}
	return list, nil
}

// Enrolled says whether a clone holds its name.
func (c *Clones) Enrolled(ctx context.Context, clone plan.Clone) (nodeapi.Enrolment, error) {
	a := c.running.Load()
	if a == nil {
		return nodeapi.Enrolment{}, errNotRunning
	}
	entry, enrolled, err := a.Records.Entry(ctx, clone.Name)
	return nodeapi.Enrolment{Recorded: enrolled && entry.Clone.Equal(clone)}, err
}

// Forget deletes a clone's Node and record.
func (c *Clones) Forget(ctx context.Context, name string) error {
	a := c.running.Load()
	if a == nil {
		return errNotRunning
	}
	entry, enrolled, err := a.Records.Entry(ctx, name)
	if err == nil && enrolled {
		if entry.Record.Pool == nil {
			return &nodeapi.Error{Code: nodeapi.CodeRefused, Message: name + " is a declared node, not a clone"}
		}
		err = a.forget(ctx, &entry, false)
	}
	if err != nil {
		return &nodeapi.Error{Code: nodeapi.CodeNotYet, Message: err.Error()}
	}
	return nil
}

func cloneOf(csr *kube.CSR) plan.Clone {
	var clone plan.Clone
	_ = json.Unmarshal([]byte(csr.Annotations[plan.CloneAnnotation]), &clone) // judgeClone denies one that is missing
	return clone
}

// denied returns the latest denial of each name and address, unless that name has been approved since.
func denied(csrs []*kube.CSR, now time.Time) []nodeapi.DeniedClone {
	type machine struct {
		name    string
		address netip.Addr
	}
	slices.SortFunc(csrs, func(a, b *kube.CSR) int {
		// Times are in whole seconds, and within one, success has the last word.
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(len(a.Status.Certificate), len(b.Status.Certificate)))
	})
	latest := map[machine]nodeapi.DeniedClone{}
	for _, csr := range csrs {
		verdict, decided := kube.Verdict(csr)
		if !decided || now.Sub(csr.CreationTimestamp.Time) > deniedFor {
			continue
		}
		pool, _ := pki.ParseUser(csr.Spec.Username)
		clone := cloneOf(csr)
		if !plan.IsCloneOf(pool.Name, clone.Name) || len(clone.Addresses) == 0 {
			continue
		}
		if m := (machine{clone.Name, clone.Addresses[0].WithZone("")}); verdict.Type == certificatesv1.CertificateDenied {
			latest[m] = nodeapi.DeniedClone{Name: m.name, Address: m.address, Reason: verdict.Reason, Message: verdict.Message[:min(len(verdict.Message), 1000)]}
		} else {
			maps.DeleteFunc(latest, func(earlier machine, _ nodeapi.DeniedClone) bool { return earlier.name == m.name })
		}
	}
	list := slices.SortedFunc(maps.Values(latest), func(a, b nodeapi.DeniedClone) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Address.Compare(b.Address))
	})
	return list[:min(len(list), maxDenied)]
}

// declaredNames returns the names and addresses that are not for a clone to take.
func (a *approver) declaredNames() []string {
	names := slices.Clone(a.Reserved)
	for _, peer := range slices.Concat(a.Cluster.ControlPlanes, a.Cluster.Etcd) {
		names = append(names, peer.Name, peer.Address.String())
	}
	entries, _ := a.enrolled()
	for _, entry := range entries {
		if entry.Record.Pool == nil {
			for _, address := range entry.Record.Addresses {
				names = append(names, address.String())
			}
		}
	}
	return names
}
