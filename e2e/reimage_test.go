//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const fiveMembersOneWorker = `
nodes:
  - {name: cp-1, roles: [control-plane, etcd], address: 192.0.2.11/24}
  - {name: cp-2, roles: [control-plane, etcd], address: 192.0.2.12/24}
  - {name: etcd-1, roles: [etcd], address: 192.0.2.31/24}
  - {name: etcd-2, roles: [etcd], address: 192.0.2.32/24}
  - {name: etcd-3, roles: [etcd], address: 192.0.2.33/24}
  - name: w-1
    address: 192.0.2.21/24
    labels: {example.com/tier: gold, example.com/rack: a}
    taints: ["example.com/tier=gold:PreferNoSchedule"]
`

// fiveMembersPace keeps the writer from taking half a core of a small host.
const fiveMembersPace = 60 * time.Millisecond

var fiveMembers = []string{"cp-1", "cp-2", "etcd-1", "etcd-2", "etcd-3"}

// TestReimage runs no rekindle command once the configs are generated.
func TestReimage(t *testing.T) {
	c := scenario.NewBaked(t, fiveMembersOneWorker)
	w := c.WriteEvery(fiveMembersPace, fiveMembers...)
	var token string

	// repaired reimages machines together, and requires them to come back into the same cluster,
	// each as a new member, while it goes on taking writes.
	repaired := func(c *scenario.Cluster, names ...string) {
		c.T.Helper()
		before := allVote(c, token)
		c.Reimage(names...)
		start := time.Now()
		after := allVote(c, token)
		voting := time.Since(start)
		c.Joined(names...)
		c.Logf("%s: every member votes %.1f s after power-on, and all is joined after %.1f s", strings.Join(names, " and "), voting.Seconds(), time.Since(start).Seconds())
		c.Ready(names...)
		for _, name := range fiveMembers {
			if isNew := after[name].MemberID != before[name].MemberID; isNew != slices.Contains(names, name) {
				c.T.Fatalf("the member of %s was %x and is %x", name, before[name].MemberID, after[name].MemberID)
			}
		}
		c.Writing(w)
	}

	c.Step("in the middle of founding", func(c *scenario.Cluster) {
		heal := c.Drop(fmt.Sprintf("tcp dport %d", plan.EtcdPeerPort))
		c.Boot(c.Names()...)
		var founder nodeapi.EtcdState
		for _, name := range fiveMembers {
			founder = etcdStateOnce(c, name, "has started as a founder", func(s nodeapi.EtcdState) bool { return s.MemberID != 0 })
		}
		c.Wipe(founder.Name)
		heal()
		c.Boot(founder.Name)
		token = founder.Cluster
		if now := allVote(c, token)[founder.Name]; now.MemberID == founder.MemberID {
			c.T.Fatalf("%s lost its WAL, and runs as the founder %x again", now.Name, now.MemberID)
		}
		c.Joined()
		c.Writing(w)
	})

	c.Step("a worker", func(c *scenario.Cluster) {
		nodes := c.Kube().Core.Nodes()
		c.Wipe("w-1")
		theirs := corev1.Taint{Key: "example.org/theirs", Effect: corev1.TaintEffectPreferNoSchedule}
		ours := corev1.Taint{Key: "example.com/tier", Value: "gold", Effect: corev1.TaintEffectPreferNoSchedule}
		var before *corev1.Node
		c.Eventually("someone edits and cordons the Node", func(ctx context.Context) error {
			node, err := nodes.Get(ctx, "w-1", metav1.GetOptions{})
			if err != nil {
				return err
			}
			node.Labels["example.com/tier"], node.Labels["example.org/theirs"] = "tin", "kept"
			delete(node.Labels, "example.com/rack")
			node.Spec.Taints, node.Spec.Unschedulable = []corev1.Taint{theirs}, true
			before, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
			return err
		})
		c.Boot("w-1")
		c.Joined("w-1")
		c.Ready("w-1")
		c.Eventually("what was declared is put right, and the rest is left alone", func(ctx context.Context) error {
			node, err := nodes.Get(ctx, "w-1", metav1.GetOptions{})
			switch {
			case err != nil:
				return err
			case node.UID != before.UID || node.Spec.PodCIDR != before.Spec.PodCIDR:
				return errors.New("the Node was made anew")
			case node.Labels["example.com/tier"] != "gold" || node.Labels["example.com/rack"] != "a" || node.Labels["example.org/theirs"] != "kept":
				return fmt.Errorf("its labels are %v", node.Labels)
			case !slices.Contains(node.Spec.Taints, ours) || !slices.Contains(node.Spec.Taints, theirs):
				return fmt.Errorf("its taints are %v", node.Spec.Taints)
			case !node.Spec.Unschedulable:
				return errors.New("someone else's cordon was lifted")
			}
			return nil
		})
	})

	c.Step("a follower", func(c *scenario.Cluster) { repaired(c, otherThan(leader(c, token), "cp-2", "cp-1")) })
	c.Step("the leader", func(c *scenario.Cluster) { repaired(c, leader(c, token)) })
	c.Step("an etcd-only node", func(c *scenario.Cluster) { repaired(c, otherThan(leader(c, token), "etcd-1", "etcd-2")) })
	c.Step("two of five at once", func(c *scenario.Cluster) { repaired(c, "etcd-1", "etcd-3") })

	c.Step("in the middle of a join", func(c *scenario.Cluster) {
		heal := c.Drop(fmt.Sprintf("iifname %q tcp dport %d", c.Machine("etcd-2").Port(), plan.EtcdPeerPort))
		c.Reimage("etcd-2")
		learner := etcdStateOnce(c, "etcd-2", "has added itself as a learner", func(s nodeapi.EtcdState) bool { return s.MemberID != 0 })
		c.Wipe("etcd-2")
		heal()
		c.Boot("etcd-2")
		if now := allVote(c, token)["etcd-2"]; now.MemberID == learner.MemberID {
			c.T.Fatalf("etcd-2 took over the learner %x of its last life", now.MemberID)
		}
		c.Joined("etcd-2")
	})

	c.Step("every machine in turn", func(c *scenario.Cluster) {
		for _, name := range c.Names() {
			repaired(c, name)
		}
	})

	c.Joined()
	c.Voters(fiveMembers...)
	c.Intact(w, fiveMembers...)
}

func etcdStateOf(ctx context.Context, c *scenario.Cluster, name string) (nodeapi.EtcdState, error) {
	client, err := c.NodeAPI(name)
	if err != nil {
		return nodeapi.EtcdState{}, err
	}
	defer client.Close()
	return client.Etcd(ctx, nodeapi.EtcdQuery{})
}

// etcdStateOnce waits until a node's state fits, and returns it.
func etcdStateOnce(c *scenario.Cluster, name, what string, fits func(nodeapi.EtcdState) bool) (state nodeapi.EtcdState) {
	c.T.Helper()
	c.Eventually(name+" "+what, func(ctx context.Context) (err error) {
		if state, err = etcdStateOf(ctx, c, name); err == nil && !fits(state) {
			err = fmt.Errorf("it holds %s, with quorum: %t, and the error %q", state.Holds, state.Quorum, state.Error)
		}
		return err
	})
	return state
}

// allVote waits until each of the five members says that it votes, and that five do. It fails at
// once if one holds any cluster but the given one.
func allVote(c *scenario.Cluster, token string) map[string]nodeapi.EtcdState {
	c.T.Helper()
	states := map[string]nodeapi.EtcdState{}
	c.Eventually("every member votes", func(ctx context.Context) error {
		// Those that voted last time come last, so that a poll seldom costs more than one call.
		for _, voted := range []bool{false, true} {
			for _, name := range fiveMembers {
				if states[name].Quorum != voted {
					continue
				}
				delete(states, name)
				state, err := etcdStateOf(ctx, c, name)
				switch {
				case err != nil:
					return fmt.Errorf("%s: %w", name, err)
				case state.Cluster != "" && state.Cluster != token:
					c.T.Fatalf("%s is in a second cluster, %s", name, state.Cluster)
				case !state.Quorum:
					return fmt.Errorf("%s holds %s and has no quorum: %s", name, state.Holds, state.Error)
				case len(state.Members) != len(fiveMembers) || slices.ContainsFunc(state.Members, func(m nodeapi.Member) bool { return m.Learner }):
					return fmt.Errorf("%s lists %v", name, state.Members)
				}
				states[name] = state
			}
		}
		return nil
	})
	return states
}

func leader(c *scenario.Cluster, token string) string {
	c.T.Helper()
	for {
		for name, state := range allVote(c, token) {
			if state.Leader {
				return name
			}
		}
	}
}

func otherThan(name, first, second string) string {
	if name == first {
		return second
	}
	return first
}
