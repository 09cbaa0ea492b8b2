package drain

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// The annotations that mark a cordon as Rekindle's, so that it never lifts somebody else's.
const (
	cordonAnnotation = plan.Annotation + "cordon"
	// RebootAnnotation holds the ID of the boot that was to end.
	RebootAnnotation = plan.Annotation + "cordoned-in-boot"
)

// Reason is why a Node is cordoned.
type Reason struct{ annotation, value string }

// The reasons whose cordons are lifted by whoever set them.
var (
	ForRemoval = Reason{cordonAnnotation, "remove"}
	ForRollout = Reason{cordonAnnotation, "rollout"}
)

// ForReboot is the reason for a cordon that the node lifts itself, with EndReboot.
func ForReboot(bootID string) Reason { return Reason{RebootAnnotation, bootID} }

// marks reports whether a Node is cordoned for the reason. One reboot takes over from another.
func (r Reason) marks(node *corev1.Node) bool {
	value := node.Annotations[r.annotation]
	return value != "" && (value == r.value || r.annotation == RebootAnnotation)
}

// Cordon keeps new pods off the Node. A cordon that is somebody else's stays theirs.
func (n Node) Cordon(ctx context.Context) error {
	node, err := n.get(ctx)
	if err == nil && (!node.Spec.Unschedulable || n.Reason.marks(&node) && node.Annotations[n.Reason.annotation] != n.Reason.value) {
		err = n.patch(ctx, &n.Reason.value, "")
	}
	return failed("cordoning", n.Name, err)
}

// Uncordon lifts the cordon if it has the same reason, from this run or an interrupted one.
func (n Node) Uncordon(ctx context.Context) error {
	node, err := n.get(ctx)
	if err == nil && n.Reason.marks(&node) {
		err = n.patch(ctx, nil, "")
	}
	return failed("uncordoning", n.Name, err)
}

// Rebooted reports whether a Node is still cordoned for the end of a boot other than the present one.
func Rebooted(node *corev1.Node, bootID string) bool {
	ended := node.Annotations[RebootAnnotation]
	return ended != "" && ended != bootID
}

// EndReboot lifts the cordon of a Node that has Rebooted. It fails if the Node has changed since it was
// read, since the operator may have begun the next reboot.
func EndReboot(ctx context.Context, api API, node *corev1.Node) error {
	return Node{API: api, Name: node.Name, Reason: ForReboot("")}.patch(ctx, nil, node.ResourceVersion)
}

// patch cordons the Node with a mark, or for nil uncordons it. resourceVersion may be empty.
func (n Node) patch(ctx context.Context, mark *string, resourceVersion string) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string             `json:"resourceVersion,omitempty"`
			Annotations     map[string]*string `json:"annotations"`
		} `json:"metadata"`
		Spec struct {
			Unschedulable bool `json:"unschedulable"`
		} `json:"spec"`
	}
	patch.Metadata.ResourceVersion, patch.Metadata.Annotations = resourceVersion, map[string]*string{n.Reason.annotation: mark}
	patch.Spec.Unschedulable = mark != nil
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return n.API.RESTClient().Patch(types.MergePatchType).Resource("nodes").Name(n.Name).Body(body).Do(ctx).Error()
}
