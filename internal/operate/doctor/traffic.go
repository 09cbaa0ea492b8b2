package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// dnsStart is how long a new cluster's DNS may take before its absence is a fault.
const dnsStart = 2 * time.Minute

func (k Kubernetes) traffic() nodeapi.Traffic {
	t := nodeapi.Traffic{Service: k.API.Address}
	if k.limitsDNS() != "" {
		return t
	}
	for _, pod := range k.DNS.Endpoints {
		if t.DNS = k.DNS.Address; pod.PlainDNS && len(t.Pods) < nodeapi.MaxTrafficPods {
			t.Pods = append(t.Pods, pod.Address)
		}
	}
	return t
}

// sampledTraffic is the most nodes that try it. Each try makes a pod's network, and one that fails takes seconds.
const sampledTraffic = 2 * maxCalls

func (n *Node) mayTryTraffic() bool { return n.Status.Joined && n.Done(nodeapi.StepReady) }

// tryTraffic has the nodes that have joined reach for what their pods need: of many, some that are drawn anew each time.
func tryTraffic(ctx context.Context, f *fleet.Fleet, e Evidence) {
	traffic := e.Kubernetes.traffic()
	if !traffic.Service.IsValid() {
		return
	}
	nodes := where(e.Nodes, (*Node).mayTryTraffic)
	rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	each(f, "Tried the traffic of", nodes[:min(len(nodes), sampledTraffic)], func(_ int, n *Node) {
		exam, err := ask(ctx, f, n, nodeapi.ExamineQuery{PathsOnly: true, Traffic: &traffic})
		if n.Exam.Traffic = exam.Traffic; exam.Traffic == nil {
			n.TrafficError = cmp.Or(err, errors.New("its firstboot is too old for that"))
		}
	})
}

// podPaths names, for each node, the first of the paths that is broken, since the later ones rest on it.
func podPaths(e Evidence) []finding {
	k := e.Kubernetes
	var found []finding
	for _, n := range where(e.Nodes, func(n *Node) bool { return n.Exam.Traffic != nil }) {
		report := n.Exam.Traffic
		broken := func(text, remedy string) {
			f := fault(KindTraffic, levelReady, n, text, remedy)
			f.symptom = true
			found = append(found, f)
		}
		const proxy = "see `rekindle logs NODE kube-proxy`, and look for a firewall on the machine that drops forwarded packets"
		switch pod := slices.IndexFunc(k.DNS.Endpoints, func(p Endpoint) bool { return report.Failed[p.Address] != "" }); {
		case report.NoPod != "":
			broken("a new pod gets no network: "+report.NoPod, "see `rekindle logs NODE containerd`")
		case pod >= 0 && e.hasLeft(k.DNS.Endpoints[pod].Node):
			left := k.DNS.Endpoints[pod].Node
			broken("its pods still ask a DNS pod on "+left+", which has left the cluster file and does not answer", "run `rekindle remove "+left+"`")
		case pod >= 0 && e.isUnknown(k.DNS.Endpoints[pod].Node):
			broken("its pods still ask a DNS pod on "+k.DNS.Endpoints[pod].Node+", whose Node is gone", "Kubernetes drops that pod within a minute")
		case pod >= 0:
			to := k.DNS.Endpoints[pod]
			broken(fmt.Sprintf("its pods cannot use the DNS pod %s on %s (%s)", to.Address, to.Node, report.Failed[to.Address]),
				"if this lasts, let forwarded packets with pods' addresses, and the VXLAN port, through the firewalls on and between the machines")
		case report.Failed[k.API.Address] != "":
			broken(fmt.Sprintf("its pods cannot reach the Service kubernetes (%s)", report.Failed[k.API.Address]), proxy)
		case report.Failed[k.DNS.Address] != "":
			broken(fmt.Sprintf("its pods cannot use the cluster's DNS at %s (%s)", k.DNS.Address, report.Failed[k.DNS.Address]), proxy)
		}
	}
	if k.DNS.Address.IsValid() && len(k.DNS.Endpoints) == 0 {
		found = append(found, finding{level: levelAside, symptom: true, Cause: Cause{
			Kind: KindTraffic, Warning: k.Now.Sub(k.DNS.Created) < dnsStart, Text: "the cluster's DNS has no ready pod",
			Remedy: "if this lasts, see `kubectl -n kube-system describe pods -l k8s-app=kube-dns`",
		}})
	}
	return found
}

func uncheckedTraffic(e Evidence) []string {
	var what []string
	if able := len(where(e.Nodes, (*Node).mayTryTraffic)); able > sampledTraffic && e.Kubernetes.API.Address.IsValid() {
		what = append(what, fmt.Sprintf("the traffic of pods on %d nodes, since each run tries %d at random", able-sampledTraffic, sampledTraffic))
	}
	if failed := where(e.Nodes, func(n *Node) bool { return n.TrafficError != nil }); len(failed) > 0 {
		what = append(what, fmt.Sprintf("the traffic of pods on %s: %v", list(namesOf(failed)), failed[0].TrafficError))
	}
	if slices.ContainsFunc(e.Nodes, func(n *Node) bool { return n.Exam.Traffic != nil && n.Exam.Traffic.FromHost }) {
		what = append(what, "traffic that starts in a pod, since the pod network is yours; it was tried from the machines")
	}
	if e.Kubernetes.API.Address.IsValid() && !e.Kubernetes.DNS.Address.IsValid() {
		what = append(what, "DNS and the paths to pods, since kube-system has no Service kube-dns")
	}
	if policy := e.Kubernetes.limitsDNS(); policy != "" {
		what = append(what, "DNS and the paths to pods, since the NetworkPolicy "+policy+" may let only real pods ask the DNS pods")
	}
	return what
}
