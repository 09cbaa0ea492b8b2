package diff

import (
	"path"
	"strings"

	sigsyaml "sigs.k8s.io/yaml"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// objects returns the objects of all manifests, so that moving one to another file is no change.
func objects(manifests []plan.Manifest) parts {
	all := parts{}
	for _, manifest := range manifests {
		read, err := plan.ReadObjects(manifest.Content)
		if err != nil {
			// There is no telling what in it is secret.
			all[manifest.Name] = part{text: manifest.Content, secret: true}
		}
		for _, o := range read {
			text, _ := sigsyaml.JSONToYAML(o.Body) // it was just read from JSON
			name := o.Kind + " " + path.Join(o.Metadata.Namespace, o.Metadata.Name)
			all[name] = part{text: all[name].text + string(text), secret: strings.EqualFold(o.Kind, "Secret"), brief: true}
		}
	}
	return all
}
