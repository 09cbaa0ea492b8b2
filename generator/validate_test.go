package generator_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/rekindle-k8s/rekindle/generator"
)

// forEachValue calls check with the full example once for each of its values, at any depth, with
// that value replaced.
func forEachValue(t *testing.T, replacement string, check func(where, text string)) {
	t.Helper()
	var document, other yaml.Node
	if err := yaml.Unmarshal([]byte(example(t, "full.yaml")), &document); err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte(replacement), &other); err != nil {
		t.Fatal(err)
	}
	var visit func(n *yaml.Node)
	visit = func(n *yaml.Node) {
		for i, child := range n.Content {
			if n.Kind == yaml.MappingNode && i%2 == 0 {
				continue
			}
			n.Content[i] = other.Content[0]
			text, err := yaml.Marshal(&document)
			if err != nil {
				t.Fatal(err)
			}
			check(fmt.Sprintf("%s at full.yaml:%d:%d", replacement, child.Line, child.Column), string(text))
			n.Content[i] = child
			visit(child)
		}
	}
	visit(document.Content[0])
}

func TestAMarkAnywhereGivesOneErrorThatAsksForTheValue(t *testing.T) {
	forEachValue(t, "FILL-IN", func(where, text string) {
		_, findings := generator.Parse("../examples/cluster.yaml", []byte(text))
		findings = slices.DeleteFunc(findings, func(f generator.Finding) bool { return f.Severity != generator.Error })
		if len(findings) != 1 || !strings.Contains(findings[0].Cause, "still marked FILL-IN") {
			t.Errorf("%s: %v", where, findings)
		}
	})
}

func TestEmptyTextAnywhereIsRefusedOrGenerates(t *testing.T) {
	for _, name := range []string{"REGISTRY_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY"} {
		t.Setenv(name, "hunter2")
	}
	forEachValue(t, `""`, func(where, text string) {
		cluster, _ := generator.Parse("../examples/cluster.yaml", []byte(text))
		if cluster == nil {
			return
		}
		if _, err := generator.Generate(cluster, inputs(t, generator.Lock{})); err != nil {
			t.Errorf("%s passed validation, and then: %v", where, err)
		}
	})
}
