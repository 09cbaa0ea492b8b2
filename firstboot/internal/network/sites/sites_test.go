package sites_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/follow"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/sites"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

var cluster = []netip.Prefix{netip.MustParsePrefix("10.244.0.0/20")}

func node(i, host int) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("w-", i)}, Spec: corev1.NodeSpec{PodCIDRs: []string{fmt.Sprintf("10.244.%d.0/24", i)}},
		Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprint("192.0.2.", host)}}},
	}
}

// plane is a control plane's copy of the Nodes, with its publisher.
type plane struct {
	sites.Publisher
	nodes   live.Value[[]*corev1.Node]
	broken  atomic.Bool
	warning live.Value[string]
}

func (p *plane) All() []*corev1.Node { return p.nodes.Get() }

func (p *plane) Err() error {
	if p.broken.Load() {
		return errors.New("the watch is broken")
	}
	return nil
}

func start(t *testing.T, nodes ...*corev1.Node) *plane {
	p := &plane{}
	p.nodes.Set(nodes)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { p.Run(t.Context(), p, &p.nodes.Signal, cluster, p.warning.Set) })
	return p
}

// follow returns all that the plane sends, as it comes. It is closed when the stream ends.
func (p *plane) follow(ctx context.Context, have string) <-chan nodeapi.Sites {
	sent := make(chan nodeapi.Sites, 1000)
	go func() {
		defer close(sent)
		for errors.Is(p.Stream(ctx, have, func(message []byte) error {
			var change nodeapi.Sites
			must.Do(json.Unmarshal(message, &change))
			sent <- change
			return nil
		}), sites.ErrNotFollowing) && live.Pause(ctx, time.Millisecond, nil) {
		}
	}()
	return sent
}

func holds(table *sites.Table, nodes []*corev1.Node) bool {
	got, want := map[string]nodeapi.Site{}, map[string]nodeapi.Site{}
	for _, site := range table.Whole().Set {
		got[site.Name] = site
	}
	for _, n := range nodes {
		want[n.Name] = sites.Of(n, cluster)
	}
	return reflect.DeepEqual(got, want)
}

func within(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func TestATableFollowsAnyChangesAndEndsWithTheDigestOfANewOne(t *testing.T) {
	p, random, ctx := start(t), rand.New(rand.NewPCG(1, 2)), within(t)
	sent := p.follow(ctx, "")
	var table sites.Table
	var nodes []*corev1.Node
	for range 30 {
		nodes = nil
		for _, i := range random.Perm(6)[:1+random.IntN(6)] {
			nodes = append(nodes, node(i, 10*i+random.IntN(2)))
		}
		p.nodes.Set(nodes)
		for !holds(&table, nodes) {
			change, open := <-sent
			if !open {
				t.Fatalf("the table stays at %v", table.Whole())
			}
			table.Apply(change)
		}
	}
	if first := <-start(t, nodes...).follow(ctx, table.Whole().Digest); first.Whole || first.Set != nil || first.Digest != table.Whole().Digest {
		t.Errorf("another control plane sends %v to a node that has it all", first)
	}
}

func TestOnlyAChangeOfASiteIsSent(t *testing.T) {
	p := start(t, node(1, 1), node(2, 2))
	sent := p.follow(within(t), "")
	<-sent
	reported, unallocated := node(2, 2), node(4, 4)
	reported.ResourceVersion, unallocated.Spec.PodCIDRs = "2", nil
	p.nodes.Set([]*corev1.Node{node(1, 1), reported, unallocated})
	time.Sleep(100 * time.Millisecond)
	p.nodes.Set([]*corev1.Node{node(1, 1), reported, unallocated, node(3, 3)})
	if change := <-sent; change.Whole || len(change.Set) != 1 || change.Set[0].Name != "w-3" || change.Gone != nil {
		t.Errorf("it sent %v", change)
	}
	p.broken.Store(true)
	p.nodes.Raise()
	if change, open := <-sent; open {
		t.Errorf("without a current list it sent %v", change)
	}
}

func TestACrowdedRangeIsNamed(t *testing.T) {
	var all []nodeapi.Site
	var nodes []*corev1.Node
	for i := range 13 {
		nodes, all = append(nodes, node(i, i)), append(all, sites.Of(node(i, i), cluster))
	}
	if early := sites.Crowded(all[:12], cluster); early != "" {
		t.Error(early)
	}
	p := start(t, nodes...)
	if !p.warning.Until(within(t), func() bool { return strings.Contains(p.warning.Get(), "13 of the 16 node ranges in 10.244.0.0/20") }) {
		t.Errorf("the warning is %q", p.warning.Get())
	}
}

func TestWithoutAControlPlanesFirstbootTheAPIIsAsked(t *testing.T) {
	var table sites.Table
	var up atomic.Bool
	nodes, ctx := []*corev1.Node{node(1, 1), node(2, 2)}, within(t)
	f := &sites.Follower{Picture: &live.Value[follow.Picture]{}, Cluster: cluster, Apply: table.Apply, List: func(context.Context) ([]*corev1.Node, error) {
		if !up.Load() {
			return nil, errors.New("connection refused")
		}
		return slices.Clone(nodes), nil
	}}
	go f.Run(ctx, "a")
	if !f.Trouble.Until(ctx, func() bool { return strings.Contains(f.Trouble.Get(), "connection refused") }) || table.Whole().Digest != "" {
		t.Fatalf("with no API it says %q, and has %v", f.Trouble.Get(), table.Whole())
	}
	up.Store(true)
	if !f.Trouble.Until(ctx, func() bool { return f.Trouble.Get() == "" }) || !holds(&table, nodes) {
		t.Errorf("with an API it says %q, and has %v", f.Trouble.Get(), table.Whole())
	}
}

func TestSitesThatAreOldOrAnotherClustersDoNotPassForCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table sites.Table
		var nodes []*corev1.Node
		for i := range 5000 {
			nodes = append(nodes, node(1, 1))
			nodes[i].Name = fmt.Sprint("w-", i)
		}
		var lists atomic.Int32
		f := &sites.Follower{Picture: &live.Value[follow.Picture]{}, Cluster: cluster, Apply: table.Apply, List: func(context.Context) ([]*corev1.Node, error) {
			if lists.Add(1) > 1 {
				return nil, errors.New("too many requests")
			}
			return nodes, nil
		}}
		runFor := func(d time.Duration, cluster string) {
			ctx, cancel := context.WithTimeout(t.Context(), d)
			defer cancel()
			f.Run(ctx, cluster)
		}
		if runFor(2*time.Minute, "a"); table.Whole().Size != 5000 || lists.Load() > 2 || !strings.Contains(f.Trouble.Get(), "no control plane's firstboot") {
			t.Errorf("after %d lists it has %d sites, and says %q", lists.Load(), table.Whole().Size, f.Trouble.Get())
		}
		if runFor(time.Second, "b"); table.Whole().Digest != "" || table.Whole().Size != 0 {
			t.Errorf("in another cluster it still has %d sites", table.Whole().Size)
		}
	})
}
