package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/status"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// This file compares what runs with what the cluster file and the plans say.

func askVersions(ctx context.Context, f *fleet.Fleet, servers []*Node) {
	each(f, "Asked for the version of", servers, func(_ int, n *Node) {
		ctx, cancel := context.WithTimeout(ctx, fleet.CallTimeout)
		defer cancel()
		var info version.Info
		n.VersionError = func() error {
			api, err := f.Kubernetes(n.Node)
			if err != nil {
				return err
			}
			body, err := api.RESTClient().Get().AbsPath("/version").MaxRetries(0).DoRaw(ctx)
			if err != nil {
				return err
			}
			return json.Unmarshal(body, &info)
		}()
		n.APIServer = info.GitVersion
	})
}

func versions(e Evidence) []finding {
	objects := map[string]corev1.Node{}
	for _, object := range e.Kubernetes.Nodes {
		objects[object.Name] = object
	}
	var found []finding
	for _, n := range where(e.Nodes, func(n *Node) bool { return n.Status.Joined && n.Status.Plan.Trial.IsZero() }) {
		compare := func(program, says string, want plan.Version) {
			var got plan.Version
			if got.UnmarshalText([]byte(strings.TrimPrefix(says, "v"))) == nil && !want.IsZero() && got != want {
				found = append(found, fault(KindVersion, levelAside, n, fmt.Sprintf("%s says that it is %s, and the node's plan has %s", program, got, want),
					"check what `artifacts` and any drop-in make of it, and run `rekindle reboot` for the node"))
			}
		}
		compare("kube-apiserver", n.APIServer, n.Status.Plan.Versions.APIServer)
		compare("the kubelet", objects[n.Name()].Status.NodeInfo.KubeletVersion, n.Status.Plan.Versions.Kubelet)
	}
	return found
}

// otherPlans are warnings, since an edit that has yet to be applied harms nothing.
func otherPlans(e Evidence) []finding {
	var found []finding
	for i, row := range e.Status.Nodes {
		if row.Differs {
			found = append(found, warning(KindPlan, levelAside, e.Nodes[i], status.DiffersText, status.DiffersRemedy))
		}
	}
	return found
}

// revocations finds those that a cluster has not heard of, as one that was founded anew from older configs.
func revocations(e Evidence) []finding {
	var found []finding
	for _, n := range where(e.Nodes, func(n *Node) bool { return n.Status.Joined && n.Status.Has(pki.ControlPlane) }) {
		for _, tombstone := range e.Revoked {
			if name, _ := pki.RevokedName(tombstone.Name); n.Status.Revoked[tombstone.Name] < tombstone.Generation {
				found = append(found, fault(KindCredential, levelAside, n, "it accepts the credential "+name+", which was revoked",
					"run `rekindle credential "+name+" --revoke` again"))
			}
		}
	}
	return found
}

// keys finds a rotation that has yet to take effect, or that a machine has undone.
func keys(e Evidence) []finding {
	var found []finding
	for i, row := range e.Status.Nodes {
		switch text, remedy := e.Status.KeysTrouble(row); row.Keys {
		case status.RetiredKeys:
			found = append(found, fault(KindKeys, levelHost, e.Nodes[i], text, remedy))
		case status.LaterKeys:
			found = append(found, warning(KindKeys, levelAside, e.Nodes[i], text, remedy))
		}
	}
	if r := e.Status.Rotation; r != nil {
		found = append(found, finding{level: levelAside, Cause: Cause{Kind: KindKeys, Warning: true, Text: r.String() + ", so the old keys may still work", Remedy: status.RotationRemedy}})
	}
	return found
}

func (e Evidence) hasLeft(name string) bool {
	return slices.ContainsFunc(e.Left, func(n fleet.Node) bool { return n.Name == name })
}

// isUnknown reports whether neither the cluster file nor Kubernetes has a node.
func (e Evidence) isUnknown(name string) bool {
	return byName(e.Nodes)[name] == nil && !slices.ContainsFunc(e.Kubernetes.Nodes, func(n corev1.Node) bool { return n.Name == name })
}

func nodeObjects(e Evidence) []finding {
	named := byName(e.Nodes)
	moving := e.Status.Rollout != nil && e.Status.Rollout.State == nodeapi.RolloutMoving
	var found []finding
	for _, node := range e.Left {
		found = append(found, finding{level: levelAside, Cause: Cause{
			Kind: KindNode, Warning: true, Nodes: []string{node.Name},
			Text: "it has left the cluster file, and its identity is still valid", Remedy: "run `rekindle remove " + node.Name + "`",
		}})
	}
	for _, object := range e.Kubernetes.Nodes {
		warn := func(text, remedy string) {
			found = append(found, finding{level: levelAside, Cause: Cause{Kind: KindNode, Warning: true, Nodes: []string{object.Name}, Text: text, Remedy: remedy}})
		}
		switch {
		case named[object.Name] != nil:
			if object.Spec.Unschedulable && !moving {
				warn("its Node is cordoned, so it gets no new pods", "unless that is meant, or a command is at work on it, run `kubectl uncordon` for it")
			}
		case e.hasLeft(object.Name):
		case e.Uncounted == nil && !slices.ContainsFunc(e.Gone, func(a fleet.Answer) bool { return a.Node.Name == object.Name }):
			warn("Kubernetes has this Node, and the cluster file does not", "run `rekindle remove` for it, or `kubectl delete node` if it never was in the cluster file")
		}
	}
	return found
}

// strayServers finds an API server that takes the pods' calls, and that no change or upgrade reaches.
func strayServers(e Evidence) []finding {
	var found []finding
	for _, endpoint := range e.Kubernetes.API.Endpoints {
		if !slices.ContainsFunc(e.Nodes, func(n *Node) bool { return n.has(pki.ControlPlane) && n.Node.Address == endpoint.Address }) {
			found = append(found, finding{level: levelAside, Cause: Cause{
				Kind: KindEndpoint, Text: fmt.Sprintf("the Service kubernetes leads to an API server at %s, where the cluster file has no control plane", endpoint.Address),
				Remedy: "if this lasts for a minute, run `rekindle remove` for the node that it was, and power that machine off or reimage it",
			}})
		}
	}
	return found
}
