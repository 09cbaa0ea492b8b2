package manifests

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

type object struct {
	metav1.TypeMeta
	Metadata struct{ Name, Namespace string }
	body     json.RawMessage
}

// withoutValues keeps a Secret's content out of the status and the console. The API server quotes a
// value of the wrong type, such as a password of digits.
func (o object) withoutValues(err error) error {
	if cause, _, quotes := strings.Cut(err.Error(), ", got "); quotes && o.Kind == "Secret" {
		return errors.New(cause)
	}
	return err
}

// split returns the objects of a stream of documents, with lists opened.
func split(content string) ([]object, error) {
	var objects []object
	for documents := yaml.NewYAMLOrJSONDecoder(strings.NewReader(content), 4096); ; {
		var document json.RawMessage
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(document) == 0 || string(document) == "null" {
			continue
		}
		var list struct {
			Kind  string
			Items []json.RawMessage
		}
		if json.Unmarshal(document, &list) != nil || !strings.HasSuffix(list.Kind, "List") || list.Items == nil {
			list.Items = []json.RawMessage{document}
		}
		for _, item := range list.Items {
			o := object{body: item}
			if err := json.Unmarshal(item, &o); err != nil || o.APIVersion == "" || o.Kind == "" || o.Metadata.Name == "" {
				return nil, fmt.Errorf("object %d lacks apiVersion, kind or metadata.name", len(objects)+1)
			}
			objects = append(objects, o)
		}
	}
}

// identity is what two declarations of one object have in common.
type identity struct{ group, kind, namespace, name string }

func (o object) identity() identity {
	return identity{o.GroupVersionKind().Group, o.Kind, cmp.Or(o.Metadata.Namespace, metav1.NamespaceDefault), o.Metadata.Name}
}

// appliedAnnotation holds the hash of the declaration that an object was last given. While that stays
// the same the object is left alone, whatever else changes in its file.
const appliedAnnotation = plan.Annotation + "applied"

func (o object) appliedTo(stored []byte) bool {
	var have metav1.PartialObjectMetadata
	return json.Unmarshal(stored, &have) == nil && have.Annotations[appliedAnnotation] == hash(o.body)
}

// marked returns the body with appliedAnnotation, and without some fields, which are named as in .spec.replicas.
func (o object) marked(without ...string) ([]byte, error) {
	var whole unstructured.Unstructured
	if err := whole.UnmarshalJSON(o.body); err != nil {
		return nil, err
	}
	for _, field := range without {
		unstructured.RemoveNestedField(whole.Object, strings.Split(strings.TrimPrefix(field, "."), ".")...)
	}
	if annotations, _, _ := unstructured.NestedFieldNoCopy(whole.Object, "metadata", "annotations"); annotations == nil {
		unstructured.RemoveNestedField(whole.Object, "metadata", "annotations") // charts often leave a null
	}
	if err := unstructured.SetNestedField(whole.Object, hash(o.body), "metadata", "annotations", appliedAnnotation); err != nil {
		return nil, err
	}
	return whole.MarshalJSON()
}
