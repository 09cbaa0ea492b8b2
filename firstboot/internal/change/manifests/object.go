package manifests

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/rekindle-k8s/rekindle/internal/objects"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

type object struct{ plan.Object }

func split(content string) ([]object, error) {
	read, err := plan.ReadObjects(content)
	all := make([]object, len(read))
	for i, o := range read {
		all[i].Object = o
	}
	return all, err
}

func (o object) appliedTo(stored []byte) bool {
	var have metav1.PartialObjectMetadata
	return json.Unmarshal(stored, &have) == nil && have.Annotations[objects.Annotation] == hash(o.Body)
}

// marked returns the body with objects.Annotation and objects.Label, and without some fields, which are named as in .spec.replicas.
func (o object) marked(without ...string) ([]byte, error) {
	var whole unstructured.Unstructured
	if err := whole.UnmarshalJSON(o.Body); err != nil {
		return nil, err
	}
	for _, field := range without {
		unstructured.RemoveNestedField(whole.Object, strings.Split(strings.TrimPrefix(field, "."), ".")...)
	}
	for _, mark := range []struct{ field, key, value string }{{"annotations", objects.Annotation, hash(o.Body)}, {"labels", objects.Label, "true"}} {
		if present, _, _ := unstructured.NestedFieldNoCopy(whole.Object, "metadata", mark.field); present == nil {
			unstructured.RemoveNestedField(whole.Object, "metadata", mark.field) // charts often leave a null
		}
		if err := unstructured.SetNestedField(whole.Object, mark.value, "metadata", mark.field, mark.key); err != nil {
			return nil, err
		}
	}
	return whole.MarshalJSON()
}
