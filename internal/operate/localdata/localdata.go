// Package localdata finds what exists only on a node, and so is at stake when the node is drained or
// wiped: pods without a controller, emptyDir data, and local volumes.
package localdata

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Flag is the operator's consent.
const Flag = "delete-local-data"

// Site is a node, and what is about to happen to it.
type Site struct {
	Node fleet.Node
	// Drained means that its pods are evicted, and Wiped that it keeps nothing but its data disks.
	Drained, Wiped bool
}

// Volume is a PersistentVolume in a folder of one node.
type Volume struct {
	Name, Claim, Node, Path string
}

func (v Volume) String() string {
	return fmt.Sprintf("%s (%s, at %s on %s)", v.Name, v.Claim, v.Path, v.Node)
}

// Findings are what is at stake.
type Findings struct {
	// Pods are all that are evicted.
	Pods []drain.Pod
	// Lost volumes lie outside the data disks of a node that is wiped. The others are Kept.
	Lost, Kept []Volume
}

// Find asks a control plane whose API server is ready.
func Find(ctx context.Context, f *fleet.Fleet, via fleet.Node, sites []Site) (Findings, error) {
	var found Findings
	api, err := f.Kubernetes(via)
	if err != nil || len(sites) == 0 {
		return found, err
	}
	list, err := api.PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return found, fmt.Errorf("listing the volumes: %w", err)
	}
	local := slices.DeleteFunc(list.Items, func(v corev1.PersistentVolume) bool { return folderOf(v) == "" || v.Spec.ClaimRef == nil })
	for _, site := range sites {
		pods, err := drain.Node{API: api, Name: site.Node.Name}.Pods(ctx)
		if err != nil {
			return found, err
		}
		if site.Drained {
			found.Pods = append(found.Pods, pods...)
		}
		volumes, err := volumesOn(ctx, api, site.Node.Name, pods, local)
		if err != nil {
			return found, err
		}
		var disks []plan.Disk
		if site.Wiped && len(volumes) > 0 {
			if disks, err = dataDisks(ctx, f, via, site.Node); err != nil {
				return found, fmt.Errorf("reading which disks %s has: %w", site.Node, err)
			}
		}
		for _, v := range volumes {
			if site.Wiped && !slices.ContainsFunc(disks, func(d plan.Disk) bool { return strings.HasPrefix(v.Path+"/", d.Mount+"/") }) {
				found.Lost = append(found.Lost, v)
			} else {
				found.Kept = append(found.Kept, v)
			}
		}
	}
	return found, nil
}

func folderOf(v corev1.PersistentVolume) string {
	switch {
	case v.Spec.Local != nil:
		return v.Spec.Local.Path
	case v.Spec.HostPath != nil:
		return v.Spec.HostPath.Path
	}
	return ""
}

// volumesOn places a volume by its affinity, or if it has none by the pods that use it.
func volumesOn(ctx context.Context, api typedcorev1.CoreV1Interface, name string, pods []drain.Pod, local []corev1.PersistentVolume) ([]Volume, error) {
	if len(local) == 0 {
		return nil, nil
	}
	node, err := api.Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
	} else if err != nil {
		return nil, fmt.Errorf("reading the Node %s: %w", name, err)
	}
	var volumes []Volume
	for _, v := range local {
		claim := v.Spec.ClaimRef
		here := slices.ContainsFunc(pods, func(p drain.Pod) bool { return p.Namespace == claim.Namespace && slices.Contains(p.Claims, claim.Name) })
		if affinity := v.Spec.NodeAffinity; !here && affinity != nil && affinity.Required != nil {
			here, _ = nodeaffinity.NewLazyErrorNodeSelector(affinity.Required).Match(node) // a term that is wrong matches no node
		}
		if here {
			volumes = append(volumes, Volume{Name: v.Name, Claim: claim.Namespace + "/" + claim.Name, Node: name, Path: path.Clean(folderOf(v))})
		}
	}
	return volumes, nil
}

// dataDisks goes by the committed plan: a disk that the cluster file has gained since holds nothing yet.
func dataDisks(ctx context.Context, f *fleet.Fleet, via, node fleet.Node) ([]plan.Disk, error) {
	ctx, cancel := context.WithTimeout(ctx, fleet.CallTimeout)
	defer cancel()
	committed, err := f.CommittedPlan(ctx, via, cmp.Or(node.Pool, node.Name))
	if err != nil || committed.Sealed == nil {
		return nil, fleet.Explain(via, err)
	}
	_, p, err := plan.Unseal(f.Trust, committed.Sealed)
	if err != nil {
		return nil, err
	}
	return p.Machine.DataDisks(), nil
}

func (f Findings) pods(keep func(drain.Pod) bool) []drain.Pod {
	return slices.DeleteFunc(slices.Clone(f.Pods), func(p drain.Pod) bool { return !keep(p) })
}

func (f Findings) bare() []drain.Pod { return f.pods(func(p drain.Pod) bool { return p.Bare }) }

// Sentences say what is at stake.
func (f Findings) Sentences() (sentences []string) {
	for _, kind := range []struct{ format, names string }{
		{"No controller will bring back %s.", fleet.Names(f.bare())},
		{"The emptyDir data of %s is lost.", fleet.Names(f.pods(func(p drain.Pod) bool { return p.EmptyDir }))},
		{"Local volumes that are lost, since they lie outside the node's disks: %s.", fleet.Names(f.Lost)},
		{"Local volumes that stay on their machines, so that their pods cannot move: %s.", fleet.Names(f.Kept)},
	} {
		if kind.names != "" {
			sentences = append(sentences, fmt.Sprintf(kind.format, kind.names))
		}
	}
	return sentences
}

// Refusal returns an error if something would be lost that needs consent, and there is none.
func (f Findings) Refusal(consent bool) error {
	var losses []string
	if bare := f.bare(); len(bare) > 0 {
		losses = append(losses, "delete "+fleet.Names(bare)+", which no controller will bring back")
	}
	if len(f.Lost) > 0 {
		losses = append(losses, "destroy "+fleet.Names(f.Lost))
	}
	if consent || len(losses) == 0 {
		return nil
	}
	return errors.New("this would " + strings.Join(losses, ", and ") + "; save what you need, and pass --" + Flag)
}
