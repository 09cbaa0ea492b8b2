package podnet

import (
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
)

// fate returns what the first rule that fits does with a new connection.
func fate(rules []host.Rule, from, to netip.Addr) string {
	fits := func(a netip.Addr, within netip.Prefix, among, notAmong []netip.Addr) bool {
		return (!within.IsValid() || within.Contains(a)) && (among == nil || slices.Contains(among, a)) && !slices.Contains(notAmong, a)
	}
	switch i := slices.IndexFunc(rules, func(r host.Rule) bool {
		return fits(from, r.From, r.FromAny, r.NotFromAny) && fits(to, r.To, r.ToAny, r.NotToAny)
	}); {
	case i < 0:
		return "passes"
	case rules[i].Queue != 0:
		return "is judged"
	}
	return "is dropped"
}

func TestOnlyPodsThatAreKnownToBeUnselectedGoUnjudged(t *testing.T) {
	at := func(last byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 244, 1, last}) }
	pod := func(uid types.UID, namespace, app string, last byte, phase corev1.PodPhase) *corev1.Pod {
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{UID: uid, Namespace: namespace, Labels: map[string]string{"app": app}},
			Status:     corev1.PodStatus{Phase: phase, PodIPs: []corev1.PodIP{{IP: at(last).String()}}},
		}
	}
	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}}
	policy.Spec.PodSelector.MatchLabels = map[string]string{"app": "db"}
	pods := []*corev1.Pod{
		pod("db", "shop", "db", 2, corev1.PodRunning), pod("web", "shop", "web", 3, corev1.PodRunning), pod("twin", "other", "db", 4, corev1.PodRunning),
		pod("done", "shop", "web", 5, corev1.PodSucceeded), pod("before", "shop", "web", 6, corev1.PodRunning), pod("unleased", "shop", "web", 7, corev1.PodRunning),
		pod("unsure", "shop", "web", 8, corev1.PodRunning),
	}
	holders := map[netip.Addr]types.UID{at(2): "db", at(3): "web", at(4): "twin", at(5): "new", at(6): "after", at(8): ""}
	holderOf := func(a netip.Addr) (types.UID, bool) { uid, leased := holders[a]; return uid, leased }
	node, far := netip.MustParseAddr("192.0.2.21"), netip.MustParseAddr("10.244.2.9")
	self := Site{Addresses: []netip.Addr{node}, Ranges: []netip.Prefix{netip.MustParsePrefix("10.244.1.0/24")}}

	leaving, incoming := PoliciesOf([]*networkingv1.NetworkPolicy{policy}, pods).rules(self, holderOf, 98)
	for last, want := range map[byte]string{
		2: "is judged", 3: "passes", 4: "passes", 5: "is judged", 6: "is dropped", 7: "is dropped", 8: "is judged", 9: "is judged",
	} {
		if got := []string{fate(leaving, at(last), far), fate(leaving, far, at(last)), fate(incoming, at(last), node)}; !slices.Equal(got, []string{want, want, want}) {
			t.Errorf("a connection of %s %q; want: %s", at(last), got, want)
		}
		if fate(leaving, node, at(last)) != "passes" || fate(leaving, at(1), at(last)) != "passes" {
			t.Errorf("the node cannot probe %s", at(last))
		}
	}
	if got := fate(leaving, netip.MustParseAddr("fe80::1"), netip.MustParseAddr("fe80::2")); got != "is dropped" {
		t.Errorf("a connection between link-local addresses %s", got)
	}
	if got := fate(leaving, at(3), at(2)); got != "is judged" {
		t.Errorf("a connection between neighbours %s", got)
	}
	if leaving, incoming := PoliciesOf(nil, pods).rules(self, holderOf, 98); leaving != nil || incoming != nil {
		t.Errorf("without a policy there are the rules %v and %v", leaving, incoming)
	}
}
