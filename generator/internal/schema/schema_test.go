package schema

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/generator/internal/yamltree"
)

var update = flag.Bool("update", false, "write docs/keys.md")

func TestTheReferenceIsCurrent(t *testing.T) {
	const page = "../../../docs/keys.md"
	if *update {
		if err := os.WriteFile(page, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(page); err != nil || string(got) != reference() {
		t.Errorf("docs/keys.md is out of date (%v); run go test ./generator/internal/schema -update", err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func parse(t *testing.T, text string) *spec.Value {
	t.Helper()
	var findings spec.Findings
	documents, _ := yamltree.Parse("cluster.yaml", []byte(text), &findings)
	if len(documents) != 1 || len(findings) > 0 {
		t.Fatalf("%d documents, findings: %v", len(documents), findings)
	}
	return documents[0]
}

func TestEveryKeyIsDescribedAndInTheFullExample(t *testing.T) {
	used := map[*key]bool{}
	var mark func(k *key, v *spec.Value)
	mark = func(k *key, v *spec.Value) {
		used[k] = true
		for _, f := range v.Fields {
			if child := k.child(f.Key); child != nil {
				mark(child, f.Value)
			} else if k.elem != nil {
				mark(k.elem, f.Value)
			}
		}
		for _, item := range v.Items {
			if k.elem != nil {
				mark(k.elem, item)
			}
		}
	}
	mark(root, parse(t, read(t, "../../../examples/full.yaml")))

	var visit func(k *key, path string)
	visit = func(k *key, path string) {
		if k.name != "" && (!used[k] || !strings.HasSuffix(k.doc, ".")) {
			t.Errorf("%s has no description, or is not in examples/full.yaml", path)
		}
		for _, child := range k.keys {
			visit(child, path+"."+child.name)
		}
		if k.elem != nil {
			visit(k.elem, path)
		}
	}
	visit(root, "")
}

func TestTheJSONSchemaAgreesWithTheCheck(t *testing.T) {
	data, err := JSON()
	if err != nil {
		t.Fatal(err)
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("cluster.schema.json", document); err != nil {
		t.Fatal(err)
	}
	compiled, err := compiler.Compile("cluster.schema.json")
	if err != nil {
		t.Fatal(err)
	}

	minimal := read(t, "../../../examples/minimal.yaml")
	type verdict struct {
		text  string
		valid bool
	}
	cases := map[string]verdict{
		"starter":           {read(t, "../../../internal/workspace/starter.yaml"), true},
		"anchors":           {minimal + "x-common: {a: b}\n", true},
		"unknown key":       {minimal + "netwokr: {}\n", false},
		"unknown OS":        {strings.Replace(minimal, "flatcar", "gentoo", 1), false},
		"unknown role":      {strings.Replace(minimal, "[control-plane]", "[master]", 1), false},
		"missing version":   {strings.Replace(minimal, "version: 1.37.2", "metrics: true", 1), false},
		"number too small":  {minimal + "etcd: {snapshots: {keep: 0}}\n", false},
		"key of a registry": {minimal + "registries: {a.test: {user: u}}\n", false},
		"list as argument":  {minimal + "etcd: {args: {a: [b]}}\n", false},
	}
	examples, _ := filepath.Glob("../../../examples/*.yaml")
	for _, path := range examples {
		cases[filepath.Base(path)] = verdict{read(t, path), true}
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			value := parse(t, c.text)
			encoded, err := json.Marshal(value)
			if err != nil {
				t.Fatal(err)
			}
			instance, err := jsonschema.UnmarshalJSON(bytes.NewReader(encoded))
			if err != nil {
				t.Fatal(err)
			}
			var findings spec.Findings
			Check(value, &findings)
			if err := compiled.Validate(instance); (err == nil) != c.valid || findings.HasErrors() == c.valid {
				t.Errorf("want valid = %t; the schema says %v, and the check %v", c.valid, err, findings)
			}
		})
	}
}
