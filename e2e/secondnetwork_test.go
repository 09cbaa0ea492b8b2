//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"testing"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

// TestSecondNetwork has a node of each dialect reach a server that only a route of its second link leads to.
func TestSecondNetwork(t *testing.T) {
	const server = "203.0.113.1"
	systems := []string{"flatcar", "debian", "fedora-coreos", "rocky"}
	second := func(i int) string { return fmt.Sprint("198.51.100.", 11+i) }
	yaml := "nodes:\n"
	for i, system := range systems {
		yaml += fmt.Sprintf("  - {name: %s, os: %[1]s, roles: [%s], address: 192.0.2.%d/24, links: [{interface: eth1, mtu: 1400, address: %s/24, routes: [{to: 203.0.113.0/24, via: 198.51.100.1}]}]}\n",
			system, map[bool]string{true: "control-plane, worker", false: "worker"}[i == 0], 11+i, second(i))
	}
	c := scenario.NewBaked(t, yaml)
	c.Must(c.Lab.Command(t.Context(), "ip", "address", "add", server+"/32", "dev", "lo").Run())
	listener, err := c.Lab.Listen(8090)
	c.Must(err)
	c.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		from, _, _ := net.SplitHostPort(r.RemoteAddr)
		fmt.Fprint(w, "from ", from, ".")
	}))
	for i, n := range c.Site.Nodes() {
		n.SecondNIC = netip.MustParseAddr(second(i))
		c.Must(c.Site.Image(t.Context(), n, c.Site.Config(n.Name)))
	}
	c.Boot(systems...)
	c.Joined()

	c.Check("the second link carries its route", func(c *scenario.Cluster) {
		for i, name := range systems {
			c.Eventually(name+" reaches the server from its second address", func(ctx context.Context) error {
				said, _ := c.Machine(name).Exec(ctx, "ip link show eth1; curl -sS -m 3 http://"+server+":8090 2>&1 || true")
				return scenario.Contains(said, "mtu 1400", "from "+second(i)+".")
			})
		}
	})

	c.Check("the cluster stays on the first", func(c *scenario.Cluster) {
		c.Says("doctor", "no faults, no warnings")
		for i, name := range systems {
			if got, want := c.Kubectl("get", "node", name, "-o", "jsonpath={.status.addresses[*].address}"), fmt.Sprint("192.0.2.", 11+i, " ", name); got != want {
				c.T.Errorf("the Node has the addresses %s; want %s", got, want)
			}
			c.Deploy(name, 1, name)
			c.Must(c.Lab.Command(c.T.Context(), "ip", "link", "set", c.Machine(name).Port()+"b", "down").Run())
		}
		for _, name := range systems[1:] {
			c.Reaches(name, systems[0])
		}
		c.Says("status", "no link that is up has "+second(1)+"/24", "4 of 4")
	})
}
