package diff

import (
	"encoding/json"
	"errors"
	"io"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// object is as much of a Kubernetes object as it takes to name it.
type object struct {
	Kind     string
	Metadata struct{ Name, Namespace string }
	Items    []json.RawMessage
}

// objects returns the objects of all manifests, so that moving one to another file is no change.
func objects(manifests []plan.Manifest) parts {
	all := parts{}
	for _, manifest := range manifests {
		decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(manifest.Content), 4096)
		for {
			var document json.RawMessage
			err := decoder.Decode(&document)
			if errors.Is(err, io.EOF) {
				break
			}
			if err == nil {
				err = all.addObject(document, "")
			}
			if err != nil {
				// There is no telling what in it is secret.
				all[manifest.Name] = part{text: manifest.Content, secret: true}
				break
			}
		}
	}
	return all
}

// addObject opens lists. The items of one such as a SecretList need not repeat their kind.
func (all parts) addObject(document json.RawMessage, kind string) error {
	if len(document) == 0 || string(document) == "null" {
		return nil
	}
	o := object{Kind: kind}
	if err := json.Unmarshal(document, &o); err != nil {
		return err
	}
	if kind, isList := strings.CutSuffix(o.Kind, "List"); isList && o.Items != nil {
		for _, item := range o.Items {
			if err := all.addObject(item, kind); err != nil {
				return err
			}
		}
		return nil
	}
	text, err := sigsyaml.JSONToYAML(document)
	name := strings.TrimSpace(o.Kind + " " + path.Join(o.Metadata.Namespace, o.Metadata.Name))
	all[name] = part{text: all[name].text + string(text), secret: o.Kind == "" || strings.EqualFold(o.Kind, "Secret"), brief: true}
	return err
}
