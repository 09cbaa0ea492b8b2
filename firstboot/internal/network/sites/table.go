// Package sites tells every node where the other nodes' pods are.
//
// A Node changes every few minutes, and its site almost never. So only control planes watch all Nodes. Each
// has a Publisher, which turns them into a table of sites and streams its changes. Each node has a Follower,
// which holds a stream from one control plane and keeps a Table. While no site changes, nothing is sent.
package sites

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Of reads a Node. Ranges outside the cluster's are left out, so that no Node can draw other traffic to itself.
func Of(node *corev1.Node, cluster []netip.Prefix) nodeapi.Site {
	site := nodeapi.Site{Name: node.Name, Filtered: node.Labels[plan.VXLANLabel] == plan.VXLANAlways}
	for _, address := range node.Status.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			site.Addresses = append(site.Addresses, ip)
		}
	}
	for _, text := range node.Spec.PodCIDRs {
		prefix, err := netip.ParsePrefix(text)
		for _, whole := range cluster {
			if err == nil && whole.Contains(prefix.Addr()) && prefix.Bits() >= whole.Bits() {
				site.Ranges = append(site.Ranges, prefix.Masked())
			}
		}
	}
	return site
}

// Table holds the sites of all Nodes that have a pod range. The zero value knows none yet.
type Table struct {
	// Changed is raised after each change.
	Changed live.Signal

	mu     sync.Mutex
	sites  map[string]nodeapi.Site
	digest string
}

// Apply takes in a change. One that is Whole and has no Digest makes it forget all.
func (t *Table) Apply(change nodeapi.Sites) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if change.Digest == t.digest {
		return
	}
	if change.Whole || t.sites == nil {
		t.sites = make(map[string]nodeapi.Site, len(change.Set))
	}
	for _, site := range change.Set {
		t.sites[site.Name] = site
	}
	for _, name := range change.Gone {
		delete(t.sites, name)
	}
	t.digest = change.Digest
	t.Changed.Raise()
}

// Whole returns all sites, in no order. Its Digest is empty until they are known.
func (t *Table) Whole() nodeapi.Sites {
	t.mu.Lock()
	defer t.mu.Unlock()
	return nodeapi.Sites{Whole: true, Set: slices.AppendSeq(make([]nodeapi.Site, 0, len(t.sites)), maps.Values(t.sites)), Digest: t.digest, Size: len(t.sites)}
}

// changeTo returns what makes the table that of some Nodes.
func (t *Table) changeTo(nodes []*corev1.Node, cluster []netip.Prefix) (change nodeapi.Sites) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// The digest is the exclusive or of each site's, so that a change costs only what it touches.
	digest := make([]byte, sha256.Size/2)
	_, _ = hex.Decode(digest, []byte(t.digest)) // it is empty, or was made here
	flip := func(site nodeapi.Site) {
		text, _ := json.Marshal(site) // names and addresses always encode
		sum := sha256.Sum256(text)
		subtle.XORBytes(digest, digest, sum[:])
	}
	gone := maps.Clone(t.sites)
	for _, node := range nodes {
		site := Of(node, cluster)
		if len(site.Ranges) == 0 {
			continue
		}
		change.Size++
		was, known := gone[site.Name]
		delete(gone, site.Name)
		if known && was.Filtered == site.Filtered && slices.Equal(was.Addresses, site.Addresses) && slices.Equal(was.Ranges, site.Ranges) {
			continue
		} else if known {
			flip(was)
		}
		flip(site)
		change.Set = append(change.Set, site)
	}
	for name, site := range gone {
		flip(site)
		change.Gone = append(change.Gone, name)
	}
	change.Digest = hex.EncodeToString(digest)
	return change
}
