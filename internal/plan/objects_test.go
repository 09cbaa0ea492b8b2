package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"

var manifests = map[string]string{
	configMap + "---\n# a comment\n---\n" + configMap:                                                      "[a@1 a@8]",
	"apiVersion: v1\nkind: List\nitems:\n":                                                                 "[]",
	`{"kind": "List", "items": [{"apiVersion": "v1", "kind": "A", "metadata": {"name": "\ud83d\ude00"}}]}`: "[\U0001F600@1]",
	"%YAML 1.1\n---\n" + configMap:                                                                         "line 1: it is not YAML or JSON",
	configMap + "---\n" + configMap + "  namespace: 2024\n":                                                "line 6: metadata.namespace has a number where a string belongs",
	configMap + "  labels: {enabled: yes}\n":                                                               "metadata.labels has a bool where a string belongs",
	"{apiVersion: v1, kind: SecretList, items: [{metadata: {name: a}}]}":                                   "[a@1]",
	"replicas: 3\n": "not a Kubernetes object",
}

func TestManifestsAreReadAsKubectlReadsThem(t *testing.T) {
	for manifest, want := range manifests {
		objects, err := plan.ReadObjects(manifest)
		var found []string
		for _, o := range objects {
			found = append(found, fmt.Sprint(o.Metadata.Name, "@", o.Line))
		}
		if got := fmt.Sprint(found, " ", err); !strings.Contains(got, want) || (err == nil) != strings.HasPrefix(want, "[") {
			t.Errorf("%q gives %s; want %s", manifest, got, want)
		}
	}
}

func FuzzReadObjects(f *testing.F) {
	for manifest := range manifests {
		f.Add(manifest)
	}
	f.Fuzz(func(t *testing.T, manifest string) {
		objects, _ := plan.ReadObjects(manifest)
		for _, o := range objects {
			if o.Line < 1 || o.Line > strings.Count(manifest, "\n")+2 {
				t.Errorf("%s is said to be on line %d", o.Metadata.Name, o.Line)
			}
		}
	})
}

func TestAManifestsErrorQuotesNoValue(t *testing.T) {
	for _, value := range []string{"*hunter2", "!!int hunter2", "{{ hunter2 }}", "[hunter2", "'hunter2"} {
		if _, err := plan.ReadObjects("kind: Secret\nstringData:\n  password: " + value + "\n"); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", value, err)
		}
	}
}
