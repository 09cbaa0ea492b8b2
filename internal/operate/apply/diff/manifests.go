package diff

import (
	"path"
	"strings"

	sigsyaml "sigs.k8s.io/yaml"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func compareObjects(before, after []plan.Manifest) []Change {
	changes, deleted := compare(Object, objects(before, false), objects(after, false)), objects(after, true)
	for i, change := range changes {
		if _, is := deleted[change.Name]; is && change.Action == Remove {
			changes[i].Note = "it is deleted"
		} else if change.Action == Remove {
			changes[i].Note = "it stays in the cluster, since manifests are never pruned"
		}
	}
	return changes
}

// objects returns those that all manifests declare, or remove, so that moving one to another file is no change.
func objects(manifests []plan.Manifest, removes bool) parts {
	all := parts{}
	for _, manifest := range manifests {
		if manifest.Removes != removes {
			continue
		}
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
