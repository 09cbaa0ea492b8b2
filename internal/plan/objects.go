package plan

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Object is one of a manifest's.
type Object struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	// Body is all of it, as JSON.
	Body json.RawMessage `json:"-"`
	// Line is where its document starts.
	Line int `json:"-"`
}

// Namespace is the one that the object goes to, if its kind has any.
func (o Object) Namespace() string { return cmp.Or(o.Metadata.Namespace, metav1.NamespaceDefault) }

// ManifestError is a document that kubectl would not take either.
type ManifestError struct {
	// Line is where the document starts. A line in Cause counts from there.
	Line  int
	Cause string
}

func (e *ManifestError) Error() string {
	return fmt.Sprintf("the document at line %d: %s", e.Line, e.Cause)
}

// syntaxError is the scanner's kind of error. The others quote a value, which may be a secret.
var syntaxError = regexp.MustCompile(`(line \d+: |found (character|unexpected|unknown) |mapping values |did not find |could not find ).*`)

// ReadObjects reads a manifest with kubectl's own decoder, and opens lists. It is the one reader, for
// `validate`, the diff and the nodes.
func ReadObjects(manifest string) (objects []Object, err error) {
	starts := documentStarts(manifest)
	for documents, i := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifest), 4096), 0; ; i++ {
		line := starts[min(i, len(starts)-1)]
		var document json.RawMessage
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, &ManifestError{line, "it is not YAML or JSON: " + cmp.Or(syntaxError.FindString(err.Error()), "a value with *, !! or {{ may need quotes")}
		}
		for _, item := range itemsOf(document) {
			o := Object{Body: item, Line: line}
			err := json.Unmarshal(item, &o)
			if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
				return nil, &ManifestError{line, fmt.Sprintf("%s has a %s where a %s belongs", wrong.Field, wrong.Value, wrong.Type.Kind())}
			} else if err != nil || o.APIVersion == "" || o.Kind == "" || o.Metadata.Name == "" {
				return nil, &ManifestError{line, "it is not a Kubernetes object with apiVersion, kind and metadata.name"}
			}
			objects = append(objects, o)
		}
	}
}

func itemsOf(document json.RawMessage) (items []json.RawMessage) {
	if len(document) == 0 || string(document) == "null" {
		return nil
	}
	var list struct {
		metav1.TypeMeta
		Items json.RawMessage `json:"items"`
	}
	if json.Unmarshal(document, &list) != nil || !strings.HasSuffix(list.Kind, "List") || json.Unmarshal(list.Items, &items) != nil {
		return []json.RawMessage{document}
	}
	// The items of one such as a SecretList need not repeat their type.
	for i, item := range items {
		var fields map[string]json.RawMessage
		if json.Unmarshal(item, &fields) == nil && fields != nil && fields["kind"] == nil && fields["apiVersion"] == nil {
			// Texts and decoded JSON always encode.
			fields["kind"], _ = json.Marshal(strings.TrimSuffix(list.Kind, "List"))
			fields["apiVersion"], _ = json.Marshal(list.APIVersion)
			items[i], _ = json.Marshal(fields)
		}
	}
	return items
}

// documentStarts returns the first line of each YAML document, and always one.
func documentStarts(manifest string) (starts []int) {
	line, rest := 1, manifest
	for documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifest))); ; {
		document, err := documents.Read()
		if err != nil {
			break
		}
		first, _, _ := strings.Cut(string(document), "\n")
		skipped := max(0, strings.Index(rest, first))
		line += strings.Count(rest[:skipped], "\n")
		starts = append(starts, line)
		line += strings.Count(string(document), "\n")
		rest = rest[min(len(rest), skipped+len(document)):]
	}
	if len(starts) == 0 {
		return []int{1}
	}
	return starts
}
