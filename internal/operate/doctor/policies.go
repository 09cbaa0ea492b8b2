package doctor

import (
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// policies names the nodes that do not enforce the NetworkPolicies, if there are any.
func policies(e Evidence) (found []finding) {
	var names []string
	for _, policy := range e.Kubernetes.Policies {
		names = append(names, policy.Namespace+"/"+policy.Name)
	}
	if names == nil || e.OwnNetwork {
		return nil
	}
	const describe = "see `kubectl -n kube-system describe pods -l k8s-app=" + plan.EnforcerName + "`"
	for _, n := range where(e.Nodes, func(n *Node) bool { return n.Done(nodeapi.StepReady) && n.ExamError == nil }) {
		unenforced := func(why, remedy string) {
			found = append(found, fault(KindPolicy, levelReady, n, "the NetworkPolicies "+list(names)+" are not enforced: "+why, remedy))
		}
		const closed = ", so the pods that they select get no new connection"
		switch policy := n.Exam.Policy; policy.State {
		case nodeapi.PolicyOff:
			unenforced("network.policy is false, so they stop nothing", "remove that key and run `rekindle apply`, or delete them")
		case nodeapi.PolicyUnread:
			unenforced("the node may not list them ("+policy.Error+")", "run `rekindle apply`, or reboot a control-plane node, which puts the role rekindle:node-policies back")
		case nodeapi.PolicyNoQueue:
			unenforced("its kernel refuses nftables' queue ("+policy.Error+")"+closed, "boot a kernel that has the modules nft_queue and nfnetlink_queue")
		case nodeapi.PolicyNoEnforcer:
			unenforced("its enforcer does not run"+closed, "if this lasts, "+describe)
		case nodeapi.PolicyEnforced:
		default:
			unenforced("it runs a firstboot that enforces none", "run `rekindle apply`")
		}
	}
	return found
}

func uncheckedPolicies(e Evidence) []string {
	if len(e.Kubernetes.Policies) == 0 || !e.OwnNetwork {
		return nil
	}
	return []string{"whether NetworkPolicies are enforced, since the pod network is yours"}
}

// limitsDNS returns a policy that limits who may call the DNS pods, if there is one. A node's probe is no pod, so it
// would be turned away where pods are not.
func (k Kubernetes) limitsDNS() string {
	for _, policy := range k.Policies {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		if err == nil && k.DNS.Address.IsValid() && policy.Namespace == metav1.NamespaceSystem &&
			slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) && selector.Matches(labels.Set(k.DNS.Selector)) {
			return policy.Namespace + "/" + policy.Name
		}
	}
	return ""
}
