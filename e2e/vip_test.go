//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const vipMovesWithin = 10 * time.Second

func TestVIP(t *testing.T) {
	c := scenario.StartBaked(t, `
api: {vip: 192.0.2.10}
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24, os: flatcar}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24, os: debian}
  - {name: cp-3, roles: [control-plane], address: 192.0.2.13/24, os: fedora-coreos}
`)
	vip := watchVIP(c, "192.0.2.10")
	holder := vip.holder(c)
	c.Eventually("the API answers at the kubeconfig's endpoint", callEndpoint(c, "https://192.0.2.10:6443"))
	caller := c.KeepCalling(callEndpoint(c, "https://192.0.2.10:6443"))

	c.Check("status names the holder, and its own traffic is not from the VIP", func(c *scenario.Cluster) {
		c.Says("status", "the VIP 192.0.2.10 is held by "+holder)
		if found := c.Rekindle("doctor"); strings.Contains(found, "VIP") {
			c.T.Error(found)
		}
		for _, to := range []string{"192.0.2.9", "198.51.100.1"} {
			c.Must(scenario.Contains(c.Exec(holder, "ip route get "+to), "src "+c.Address(holder).String()))
		}
	})

	c.Check("a restart of firstboot leaves it where it is", func(c *scenario.Cluster) {
		holder := vip.holder(c)
		before := vip.history()
		c.Exec(holder, "systemctl restart "+plan.FirstbootUnit)
		c.Throughout(6*time.Second, holder+" keeps it", func(context.Context) error {
			if after := vip.history(); len(after) > len(before) {
				return fmt.Errorf("it went %v", after[len(before)-1:])
			}
			return nil
		})
	})

	signal := func(name, unit string) func(*scenario.Cluster, string) {
		return func(c *scenario.Cluster, node string) { c.Exec(node, "systemctl kill --signal="+name+" "+unit) }
	}
	for _, fault := range []struct {
		name        string
		cause, mend func(c *scenario.Cluster, node string)
	}{
		{"loses power", func(c *scenario.Cluster, node string) { c.PowerOff(node) }, func(c *scenario.Cluster, node string) { c.Boot(node) }},
		{"loses its API server", signal("KILL", plan.APIServerUnit), func(*scenario.Cluster, string) {}},
		{
			"loses its link",
			func(c *scenario.Cluster, node string) { c.Must(c.Machine(node).Unplug(c.T.Context())) },
			func(c *scenario.Cluster, node string) { c.Must(c.Machine(node).Plug(c.T.Context())) },
		},
		{"has its firstboot frozen", signal("STOP", plan.FirstbootUnit), signal("CONT", plan.FirstbootUnit)},
		{"has its API server frozen", signal("STOP", plan.APIServerUnit), signal("CONT", plan.APIServerUnit)},
	} {
		c.Check("the holder "+fault.name, func(c *scenario.Cluster) {
			c.Eventually("every node could take it", allStand(c))
			old := vip.holder(c)
			caller.Gap()
			start := time.Now()
			fault.cause(c, old)
			defer fault.mend(c, old)
			c.Within(3*vipMovesWithin, "it has left "+old, func(context.Context) error {
				if last := vip.last(); len(last.holders) != 1 || last.holders[0] == old {
					return fmt.Errorf("it is on %v", last.holders)
				}
				return nil
			})
			moved := vip.last().at.Sub(start)
			c.Within(vipMovesWithin, "the API answers at it", callEndpoint(c, "https://192.0.2.10:6443"))
			gap := caller.Gap()
			c.Logf("it moved to %s in %.1f s", vip.last().holders, moved.Seconds())
			// The gap also shows that the neighbours were told: left alone, they take far longer.
			if moved > vipMovesWithin || gap > vipMovesWithin+2*time.Second {
				c.T.Errorf("it should move within %s", vipMovesWithin)
			}
		})
	}

	c.Logf("the VIP went %v", vip.history())

	next := watchVIP(c, "192.0.2.20")
	c.Step("apply changes it, and certificates follow without a restart", func(c *scenario.Cluster) {
		c.Joined()
		before := c.Invocations(c.Names()...)
		c.Edit("api: {vip: 192.0.2.20}")
		c.Apply(0)
		c.Within(soon, "the API answers at the new one", callEndpoint(c, "https://192.0.2.20:6443"))
		c.Within(vipMovesWithin, "the old one has gone", vip.gone)
		c.Restarted(before)
	})

	c.Check("without quorum nobody holds it, and doctor says so", func(c *scenario.Cluster) {
		holder := next.holder(c)
		c.PowerOff(slices.DeleteFunc(c.Names(), func(name string) bool { return name == holder })...)
		c.Within(vipMovesWithin, holder+" has dropped it", next.gone)
		c.Says("doctor", "nobody holds the VIP 192.0.2.20")
	})
}

// allStand holds when every node has quorum and could take the VIP.
func allStand(c *scenario.Cluster) scenario.Condition {
	return func(ctx context.Context) error {
		for _, name := range c.Names() {
			status, err := c.Status(ctx, name)
			switch {
			case err != nil:
				return err
			case status.Etcd == nil || !status.Etcd.Quorum:
				return fmt.Errorf("%s has no quorum", name)
			case status.VIP == nil || status.VIP.Error != "":
				return fmt.Errorf("%s could not hold the VIP: %+v", name, status.VIP)
			}
		}
		return nil
	}
}

// callEndpoint reads from etcd through the server that a fresh kubeconfig names, and verifies its
// certificate for that address.
func callEndpoint(c *scenario.Cluster, want string) scenario.Condition {
	c.T.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.Rekindle("kubeconfig")))
	c.Must(err)
	if config.Host != want {
		c.T.Fatalf("the kubeconfig names %s", config.Host)
	}
	tlsConfig, err := rest.TLSConfigFor(config)
	c.Must(err)
	core := corev1.NewForConfigOrDie(&rest.Config{
		Host: config.Host, QPS: -1,
		Transport: &http.Transport{TLSClientConfig: tlsConfig, DisableKeepAlives: true, DialContext: c.Lab.Dial, TLSHandshakeTimeout: vipMovesWithin},
	})
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_, err := core.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
		return err
	}
}

// A vipWatch looks at every control plane's kernel fifty times a second, and fails the test if two
// have the address, whether they can be reached or not.
type vipWatch struct {
	mu   sync.Mutex
	seen []vipPlace
}

type vipPlace struct {
	holders []string
	at      time.Time
}

func (p vipPlace) String() string { return fmt.Sprint(p.at.Format("15:04:05.0"), p.holders) }

func watchVIP(c *scenario.Cluster, address string) *vipWatch {
	w := &vipWatch{seen: []vipPlace{{at: time.Now()}}}
	look := func() (holders []string) {
		for _, name := range c.ControlPlanes() {
			// A machine that is just starting cannot be looked at, and has nothing yet.
			if has, _ := c.Site.Machine(name).HasAddress(netip.MustParseAddr(address)); has {
				holders = append(holders, name)
			}
		}
		return holders
	}
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); c.T.Context().Err() == nil; <-tick {
			holders := look()
			if len(holders) > 1 {
				holders = look() // it may have moved between the looks at two machines
			}
			if slices.Equal(holders, w.last().holders) {
				continue
			}
			if len(holders) > 1 {
				c.T.Errorf("%v hold %s at once", holders, address)
			}
			w.mu.Lock()
			w.seen = append(w.seen, vipPlace{holders, time.Now()})
			w.mu.Unlock()
		}
	})
	c.T.Cleanup(running.Wait)
	return w
}

func (w *vipWatch) history() []vipPlace {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.seen)
}

func (w *vipWatch) last() vipPlace {
	seen := w.history()
	return seen[len(seen)-1]
}

func (w *vipWatch) gone(context.Context) error {
	if holders := w.last().holders; len(holders) > 0 {
		return fmt.Errorf("it is on %v", holders)
	}
	return nil
}

func (w *vipWatch) holder(c *scenario.Cluster) (name string) {
	c.T.Helper()
	c.Within(soon, "a node holds the VIP", func(context.Context) error {
		holders := w.last().holders
		if len(holders) == 0 {
			return errors.New("none does")
		}
		name = holders[0]
		return nil
	})
	return name
}

// checkIPv6VIP is for a cluster whose sole control plane, cp-1, has the VIP 2001:db8::10.
func checkIPv6VIP(c *scenario.Cluster) {
	const address = "2001:db8::10"
	c.Says("status", "the VIP "+address+" is held by cp-1")
	// The switch has nothing to send there, so only an announcement can put it right.
	c.Must(c.Lab.Command(c.T.Context(), "ip", "neighbour", "replace", address, "lladdr", "02:00:00:00:00:99", "dev", "br0", "nud", "stale").Run())
	c.Within(soon, "the switch is told the holder's MAC address", func(ctx context.Context) error {
		entry, err := c.Lab.Command(ctx, "ip", "neighbour", "show", address).Output()
		return errors.Join(err, scenario.Contains(string(entry), c.Machine("cp-1").Hardware().MAC))
	})
	c.Within(soon, "the API answers at it", callEndpoint(c, "https://["+address+"]:6443"))
	for _, to := range []string{"2001:db8::12", "2001:db8:1::22"} {
		c.Must(scenario.Contains(c.Exec("cp-1", "ip route get "+to), "src 2001:db8::11 "))
	}
}
