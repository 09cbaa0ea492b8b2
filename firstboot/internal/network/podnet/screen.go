package podnet

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// The enforcer has nftables rules of its own, which hand it the connections of the pods that a policy selects. They
// are missing before it has started, after it was told to stop and after a firewall's reload, and they take in a new pod
// only once that runs. The screen makes it fail closed: while the cluster has a policy, it queues for the enforcer every
// new connection of a pod on this node, unless the pod is known to be selected by none.

const (
	leavingTable  = "rekindle-policy"
	incomingTable = "rekindle-policy-in"
	enforcerTable = "kube-network-policies"
)

// accepted is the label that the enforcer gives a connection that it has let through.
var accepted = host.Labels{3: 1 << 4}

// Pod is one on this node.
type Pod struct {
	UID types.UID
	// Addresses are those in its status.
	Addresses []netip.Addr
	Selected  bool
}

// Policies is what the screen needs to know of the NetworkPolicies.
type Policies struct {
	// Exist is false if the cluster has none. Pods is then empty.
	Exist bool
	Pods  []Pod
	// Unread is why the node may not list them, if it may not.
	Unread string
}

// PoliciesOf finds which of a node's pods are selected.
func PoliciesOf(policies []*networkingv1.NetworkPolicy, pods []*corev1.Pod) Policies {
	if len(policies) == 0 {
		return Policies{}
	}
	selectors := map[string][]labels.Selector{}
	for _, policy := range policies {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		if err != nil {
			selector = labels.Everything() // the enforcer decides
		}
		selectors[policy.Namespace] = append(selectors[policy.Namespace], selector)
	}
	found := Policies{Exist: true}
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue // its status keeps an address that it has given up
		}
		p := Pod{UID: pod.UID, Selected: slices.ContainsFunc(selectors[pod.Namespace], func(s labels.Selector) bool { return s.Matches(labels.Set(pod.Labels)) })}
		for _, ip := range pod.Status.PodIPs {
			if address, err := netip.ParseAddr(ip.IP); err == nil {
				p.Addresses = append(p.Addresses, address)
			}
		}
		found.Pods = append(found.Pods, p)
	}
	slices.SortFunc(found.Pods, func(a, b Pod) int { return cmp.Compare(a.UID, b.UID) })
	return found
}

// A holder says whether an address is leased, and to which pod if that is known.
type holder func(netip.Addr) (pod types.UID, leased bool)

func leaseHolder(address netip.Addr) (types.UID, bool) {
	sandbox := lessee(filepath.Join(leasesDir, networkName), address)
	if sandbox == "" {
		return "", false
	}
	a, _ := attachmentOf(sandbox) // then it is not known
	for _, arg := range a.Args {
		if arg[0] == "K8S_POD_UID" {
			return types.UID(arg[1]), true
		}
	}
	return "", true
}

// sort returns the addresses in a range that need no judging, and those that cannot be judged: after a reboot a
// pod's status has the address that it had before, and the enforcer would take that address's new holder for it.
func (p Policies) sort(within netip.Prefix, holderOf holder) (free, stale []netip.Addr) {
	for _, pod := range p.Pods {
		for _, address := range pod.Addresses {
			if !within.Contains(address) {
				continue
			}
			switch uid, leased := holderOf(address); {
			case !leased || uid != "" && uid != pod.UID:
				stale = append(stale, address)
			case uid == pod.UID && !pod.Selected:
				free = append(free, address)
			}
		}
	}
	return free, stale
}

// rules returns those for packets that leave, and for those to the machine. Without a queue they drop what they would queue.
func (p Policies) rules(self Site, holderOf holder, queue uint16) (leaving, incoming []host.Rule) {
	if !p.Exist {
		return nil, nil
	}
	for _, own := range self.Ranges {
		// A node may always call its pods, as for their probes.
		gateway := own.Addr().Next()
		node := []netip.Addr{gateway}
		if address, has := addressOf(self, gateway); has {
			node = append(node, address)
		}
		free, stale := p.sort(own, holderOf)
		if stale != nil {
			from := host.Rule{From: own, FromAny: stale}
			leaving, incoming = append(leaving, from, host.Rule{To: own, ToAny: stale, NotFromAny: node}), append(incoming, from)
		}
		from := host.Rule{From: own, NotFromAny: append([]netip.Addr{gateway}, free...), Queue: queue, Unless: accepted}
		to := host.Rule{To: own, NotToAny: free, NotFromAny: node, Queue: queue, Unless: accepted}
		leaving, incoming = append(leaving, from, to), append(incoming, from)
	}
	// Pods on one bridge can also talk by IPv6 addresses that no status has, and that the enforcer cannot judge.
	unlisted := netip.MustParsePrefix("::/0")
	if slices.ContainsFunc(self.Ranges, func(r netip.Prefix) bool { return r.Addr().Is6() }) {
		unlisted = netip.MustParsePrefix("fe80::/10")
	}
	from, to := host.Rule{From: unlisted, Link: bridgeName}, host.Rule{To: unlisted, Link: bridgeName}
	leaving, incoming = append([]host.Rule{from, to}, leaving...), append([]host.Rule{from, to}, incoming...)
	return leaving, incoming
}

// Screen keeps the screen's rules on one node.
type Screen struct {
	leaving, incoming host.Table
	failure           live.Value[nodeapi.Policy]
}

// Load puts the rules in place.
func (s *Screen) Load(self Site, policies Policies) error {
	s.leaving.Name, s.leaving.Action = leavingTable, host.DropNewLeaving
	s.incoming.Name, s.incoming.Action = incomingTable, host.DropNewIncoming
	load := func(queue uint16) error {
		leaving, incoming := policies.rules(self, leaseHolder, queue)
		if err := s.leaving.Load(leaving); err != nil {
			return err
		}
		return s.incoming.Load(incoming)
	}
	var failure nodeapi.Policy
	if policies.Unread != "" {
		failure = nodeapi.Policy{State: nodeapi.PolicyUnread, Error: policies.Unread}
	}
	if refusal := load(plan.EnforcerQueue); refusal != nil {
		if err := load(0); err != nil {
			return fmt.Errorf("loading the rules for NetworkPolicies: %w", err)
		}
		failure = nodeapi.Policy{State: nodeapi.PolicyNoQueue, Error: kernelsAnswer(refusal)}
	}
	s.failure.Set(failure)
	if !policies.Exist && !enforcerListens() {
		// One that was killed would go on stopping the addresses that it knew.
		return host.DeleteTables(enforcerTable)
	}
	return nil
}

// State says whether policies are enforced now.
func (s *Screen) State() nodeapi.Policy {
	if failure := s.failure.Get(); failure.State != "" {
		return failure
	}
	if !enforcerListens() {
		return nodeapi.Policy{State: nodeapi.PolicyNoEnforcer}
	}
	return nodeapi.Policy{State: nodeapi.PolicyEnforced}
}

// kernelsAnswer takes that out of an error which repeats it for each rule.
func kernelsAnswer(refusal error) string {
	first, _, _ := strings.Cut(refusal.Error(), "\n")
	return first[strings.LastIndex(first, ": ")+2:]
}

// TryEnforcing returns why the node could not enforce policies now. It leaves no rule.
func TryEnforcing() error {
	probe := host.Table{Name: "rekindle-policy-probe", Action: host.DropNewLeaving}
	if refusal := probe.Load([]host.Rule{{To: netip.MustParsePrefix("0.0.0.0/32"), Queue: plan.EnforcerQueue, Unless: accepted}}); refusal != nil {
		return fmt.Errorf("the kernel refuses nftables' queue (%s)", kernelsAnswer(refusal))
	}
	if err := host.DeleteTables(probe.Name); err != nil || enforcerListens() {
		return err
	}
	return errors.New("the enforcer does not run")
}

func enforcerListens() bool {
	// Each line begins with the number of a queue that somebody reads.
	queues, _ := os.ReadFile("/proc/thread-self/net/netfilter/nfnetlink_queue") // absent until one has been
	for line := range strings.Lines(string(queues)) {
		if strings.HasPrefix(strings.TrimSpace(line), strconv.Itoa(plan.EnforcerQueue)+" ") {
			return true
		}
	}
	return false
}

// RemoveScreen takes the rules away, and those that a killed enforcer has left. A node that had no screen is left as it is.
func RemoveScreen() error { return host.DeleteTables(leavingTable, incomingTable, enforcerTable) }
