package manifests

import (
	"encoding/json"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

type object struct{ plan.Object }

// withoutValues keeps a Secret's content out of the status and the console. The API server quotes a
// value of the wrong type, such as a password of digits.
func (o object) withoutValues(err error) error {
	if cause, _, quotes := strings.Cut(err.Error(), ", got "); quotes && o.Kind == "Secret" {
		return errors.New(cause)
	}
	return err
}

func split(content string) ([]object, error) {
	read, err := plan.ReadObjects(content)
	objects := make([]object, len(read))
	for i, o := range read {
		objects[i].Object = o
	}
	return objects, err
}

// identity is what two declarations of one object have in common.
type identity struct{ group, kind, namespace, name string }

func (o object) identity() identity {
	return identity{o.GroupVersionKind().Group, o.Kind, o.Namespace(), o.Metadata.Name}
}

// appliedAnnotation holds the hash of the declaration that an object was last given. While that stays
// the same the object is left alone, whatever else changes in its file.
const appliedAnnotation = plan.Annotation + "applied"

func (o object) appliedTo(stored []byte) bool {
	var have metav1.PartialObjectMetadata
	return json.Unmarshal(stored, &have) == nil && have.Annotations[appliedAnnotation] == hash(o.Body)
}

// marked returns the body with appliedAnnotation, and without some fields, which are named as in .spec.replicas.
func (o object) marked(without ...string) ([]byte, error) {
	var whole unstructured.Unstructured
	if err := whole.UnmarshalJSON(o.Body); err != nil {
		return nil, err
	}
	for _, field := range without {
		unstructured.RemoveNestedField(whole.Object, strings.Split(strings.TrimPrefix(field, "."), ".")...)
	}
	if annotations, _, _ := unstructured.NestedFieldNoCopy(whole.Object, "metadata", "annotations"); annotations == nil {
		unstructured.RemoveNestedField(whole.Object, "metadata", "annotations") // charts often leave a null
	}
	if err := unstructured.SetNestedField(whole.Object, hash(o.Body), "metadata", "annotations", appliedAnnotation); err != nil {
		return nil, err
	}
	return whole.MarshalJSON()
}
