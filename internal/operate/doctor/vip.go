package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// KindVIP is a virtual address that nobody holds, or that does not lead to its holder.
const KindVIP Kind = "vip"

// callVIPs asks each holder at the VIP. TLS proves that it is the holder that answers there.
func callVIPs(ctx context.Context, f *fleet.Fleet, nodes []*Node) {
	each(f, "Called the VIP of", where(nodes, func(n *Node) bool { return n.Answered() && n.Status.VIP != nil && n.Status.VIP.Held }), func(_ int, n *Node) {
		there := n.Node
		there.Address = n.Status.VIP.Address
		if answer := f.Survey(ctx, []fleet.Node{there})[0]; !answer.Answered() {
			n.VIPError = cmp.Or(answer.Wait().Error, string(answer.Reach))
		}
	})
}

func vips(e Evidence) []finding {
	var found []finding
	for _, vip := range e.Status.VIPs {
		if len(vip.Holders) > 0 {
			continue
		}
		candidates := where(e.Nodes, func(n *Node) bool { return n.Answered() && n.Status.VIP != nil && n.Status.VIP.Address == vip.Address })
		var reasons []string
		for _, n := range candidates {
			reasons = append(reasons, n.Name()+": "+cmp.Or(n.Status.VIP.Error, "it waits for the last holder's lease to run out"))
		}
		brief := fmt.Sprintf("nobody holds the VIP %s", vip.Address)
		found = append(found, finding{level: levelAside, symptom: true, brief: brief, Cause: Cause{
			Kind: KindVIP, Text: brief + " (" + strings.Join(reasons, "; ") + ")",
			Remedy: "it needs a control-plane node on its network, with a ready API server; meanwhile `rekindle kubeconfig --node NAME` gets round it",
		}})
	}
	for _, n := range where(e.Nodes, func(n *Node) bool { return n.VIPError != "" }) {
		found = append(found, warning(KindVIP, levelAside, n,
			fmt.Sprintf("it holds the VIP %s, and this computer does not reach it there: %s", n.Status.VIP.Address, n.VIPError),
			"check that no other machine has that address, and that the switch or hypervisor lets the node use it"))
	}
	return found
}
