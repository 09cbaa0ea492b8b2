package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// shownPolicies bounds the names in a note.
const shownPolicies = 50

// notePolicies names the NetworkPolicies that begin to count, or cease to.
func (o *Operator) notePolicies(ctx context.Context, c *cluster, nodes []NodeChange) []string {
	i := slices.IndexFunc(nodes, func(n NodeChange) bool {
		return n.present != nil && n.next != nil && n.takesPart() && n.present.Cluster.NetworkPolicy != n.next.Cluster.NetworkPolicy
	})
	if i < 0 {
		return nil
	}
	change, advice := "cease to count", ""
	if nodes[i].next.Cluster.NetworkPolicy {
		change, advice = "begin to count", "; to keep them idle, set network.policy to false"
	}
	policies, err := o.policies(ctx, c)
	if err != nil {
		return []string{fmt.Sprintf("any NetworkPolicies %s; they could not be listed: %s", change, nodeapi.OneLine(err.Error()))}
	} else if len(policies) == 0 {
		return nil
	}
	var names []string
	for _, policy := range policies[:min(len(policies), shownPolicies)] {
		names = append(names, policy.Namespace+"/"+policy.Name)
	}
	if more := len(policies) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more, which `kubectl get networkpolicies -A` lists", more))
	}
	return []string{fmt.Sprintf("these NetworkPolicies %s: %s%s", change, strings.Join(names, ", "), advice)}
}

func (o *Operator) policies(ctx context.Context, c *cluster) ([]networkingv1.NetworkPolicy, error) {
	planes := c.answers.Where(fleet.Answer.Serves)
	if len(planes) == 0 {
		return nil, errors.New("no API server is ready")
	}
	api, err := o.Fleet.Kubernetes(planes[0].Node)
	if err != nil {
		return nil, err
	}
	return fleet.NetworkPolicies(ctx, api)
}
