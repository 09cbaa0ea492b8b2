package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/testkit/manualtest"
)

func TestTheManualsCommandsAreAccepted(t *testing.T) {
	manualtest.CheckCommands(t, manualtest.Pages(t, "../.."), newRootCommand)
}

// Every YAML block is a cluster file, or a part of one, which is laid over examples/minimal.yaml.
func TestTheManualsClusterFilesAreValid(t *testing.T) {
	minimal, err := os.ReadFile("../../examples/minimal.yaml")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for _, manifest := range []string{"addons/crds.yaml", "cilium.yaml"} {
		write(manifest, "{apiVersion: v1, kind: Namespace, metadata: {name: example}}")
	}
	checked := 0
	for _, page := range manualtest.Pages(t, "../..") {
		for _, block := range page.Blocks {
			if block.Language != "yaml" {
				continue
			}
			checked++
			text := block.Text
			if !strings.HasPrefix(text, "apiVersion:") {
				text = layOver(t, string(minimal), text)
			}
			if _, findings := generator.Load(write("cluster.yaml", text)); findings.HasErrors() {
				t.Errorf("%s:\n%s%v", page.Path, block.Text, findings)
			}
		}
	}
	if checked == 0 {
		t.Error("the manual shows no cluster file")
	}
	t.Logf("checked %d blocks", checked)
}

// layOver works on YAML's nodes, so that values stay as they were typed.
func layOver(t *testing.T, base, part string) string {
	t.Helper()
	root := func(text string) *yaml.Node {
		var document yaml.Node
		if err := yaml.Unmarshal([]byte(text), &document); err != nil || len(document.Content) == 0 {
			t.Fatalf("%s is no YAML document: %v", text, err)
		}
		return document.Content[0]
	}
	text, err := yaml.Marshal(mergeMaps(root(base), root(part)))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func mergeMaps(base, part *yaml.Node) *yaml.Node {
	if base.Kind != yaml.MappingNode || part.Kind != yaml.MappingNode {
		return part
	}
	entries := slices.Collect(slices.Chunk(base.Content, 2))
	for entry := range slices.Chunk(part.Content, 2) {
		if i := slices.IndexFunc(entries, func(e []*yaml.Node) bool { return e[0].Value == entry[0].Value }); i >= 0 {
			entries[i][1] = mergeMaps(entries[i][1], entry[1])
		} else {
			entries = append(entries, entry)
		}
	}
	base.Content = slices.Concat(entries...)
	return base
}
