package apply

import (
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPoliciesThatBeginToCountAreNamed(t *testing.T) {
	b := newBench(t, "kind: Cluster", "kind: Cluster\nnetwork: {policy: false}")
	b.Kubernetes.Policies = []networkingv1.NetworkPolicy{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "deny"}}}
	b.edit("network: {policy: false}", "")
	b.apply("", "these NetworkPolicies begin to count: shop/deny")
}
