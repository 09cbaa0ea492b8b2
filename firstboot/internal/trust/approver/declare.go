package approver

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

const declaredAnnotation = plan.Annotation + "declared"

// declaration notes on a Node what Rekindle has set there, so that it never touches the rest. It
// holds the signed record because a kubelet can write its Node's annotations: with a plain list, it
// could have the approver take off any label or taint, which NodeRestriction forbids the kubelet.
type declaration struct {
	Record    plan.Signed[plan.Record] `json:"record"`
	Enrolment string                   `json:"enrolment"`
}

func declarationOf(node *corev1.Node) declaration {
	var d declaration
	_ = json.Unmarshal([]byte(node.Annotations[declaredAnnotation]), &d) // if unreadable, nothing was declared
	return d
}

// RecordID names a record by its signature.
func RecordID(record plan.Signed[plan.Record]) string {
	return KeyDigest([]byte(record.Signature))[:16]
}

// Declared reports whether a Node has been given the labels and taints of a record.
func Declared(node *corev1.Node, record plan.Signed[plan.Record]) bool {
	return !record.IsZero() && declarationOf(node).Record.Signature == record.Signature
}

func upToDate(node *corev1.Node, entry *store.Entry) bool {
	return Declared(node, entry.Signed) && declarationOf(node).Enrolment == entry.Enrolment
}

// declare acts once per enrolment, so that a taint which is meant to be lifted stays lifted.
func (a *approver) declare(ctx context.Context, name string) error {
	a.mu.Lock()
	cached := a.entries[name]
	a.mu.Unlock()
	if cached == nil {
		a.shares.taken(task{isNode: true, name: name})
		return a.dropStray(ctx, name)
	}
	if node := a.Nodes.Get(name); !a.takes(task{isNode: true, name: name}, name, node != nil && !upToDate(node, cached)) {
		return nil
	}
	// The Node is read first: should a newer entry be applied in between, the update conflicts.
	node, err := a.API.Nodes.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	entry, enrolled, err := a.Records.Entry(ctx, name)
	if err != nil || !enrolled || upToDate(node, &entry) {
		return err
	}
	patch, err := json.Marshal(patchFor(node, entry, a.Credentials.Trust))
	if err != nil {
		return err
	}
	_, err = a.API.Nodes.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

// nodePatch is a JSON merge patch. An update would drop the fields of a newer Kubernetes.
type nodePatch struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
		// A nil value deletes the key.
		Labels      map[string]*string `json:"labels"`
		Annotations map[string]*string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Taints []corev1.Taint `json:"taints"`
	} `json:"spec"`
}

// patchFor replaces what was declared before with what the entry declares.
func patchFor(node *corev1.Node, entry store.Entry, trust *pki.Trust) nodePatch {
	record := entry.Record
	before, err := declarationOf(node).Record.Open(trust)
	if err != nil || before.Name != record.Owner().Name {
		before = plan.Record{}
	}
	var patch nodePatch
	patch.Metadata.ResourceVersion = node.ResourceVersion
	patch.Metadata.Labels = map[string]*string{}
	for key := range before.Labels {
		patch.Metadata.Labels[key] = nil
	}
	for key, value := range record.Labels {
		patch.Metadata.Labels[key] = &value
	}
	owned := slices.Concat(before.Taints, record.Taints)
	patch.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(have corev1.Taint) bool {
		return slices.ContainsFunc(owned, func(t plan.Taint) bool { return t.Key == have.Key && t.Effect == string(have.Effect) })
	})
	for _, taint := range record.Taints {
		patch.Spec.Taints = append(patch.Spec.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: corev1.TaintEffect(taint.Effect)})
	}
	if declarationOf(node).Enrolment == entry.Enrolment && reflect.DeepEqual(before.Resolve(entry.Clone), record) {
		patch.Spec.Taints = node.Spec.Taints // only the root that signs the record is new
	}
	note, _ := json.Marshal(declaration{Record: entry.Signed, Enrolment: entry.Enrolment}) // it was read from JSON
	patch.Metadata.Annotations = map[string]*string{declaredAnnotation: new(string(note))}
	return patch
}
