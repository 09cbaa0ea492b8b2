package schema_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"

	"github.com/rekindle-k8s/rekindle/generator/internal/load"
	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// bare sets no key that has a default, but for the second node's roles. The first entry of each list gives the
// defaults inside that list something to apply to.
const bare = `
apiVersion: rekindle/v1
kind: Cluster
name: demo
kubernetes: {version: 1.37.2}
defaults:
  os: flatcar
  files: [{path: /etc/a, content: a}]
  bmc: {user: admin, password: "env:BMC"}
  links: [{bond: {macs: ["52:54:00:00:01:11"]}, address: 10.0.0.11/24}]
nodes:
  - name: w-1
    address: [192.0.2.21, "2001:db8::21"]
    bond: {macs: ["52:54:00:00:00:21", "52:54:00:00:00:22"]}
    files: [{path: /etc/b, content: b}]
    bmc: {address: "ipmi://192.0.2.121"}
    links: [{bond: {macs: ["52:54:00:00:01:21"]}, address: 10.0.0.21/24}]
  - {name: cp-1, roles: [control-plane], interface: eno1, address: [192.0.2.11, "2001:db8::11"]}
pools:
  - name: clones
    ranges: [192.0.2.128/28, "2001:db8:1::/124"]
    files: [{path: /etc/c, content: c}]
`

// The compiler cannot tell whether a key and the loader name the same default.
func TestWritingADefaultIsTheSameAsLeavingItOut(t *testing.T) {
	want := loadBare(t, func(map[string]any) {})
	ignorePlaces := cmp.Options{
		cmpopts.IgnoreTypes(spec.Pos{}, map[string]spec.Pos{}),
		cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}),
	}
	for _, d := range schema.Defaults() {
		t.Run(strings.Join(d.Path, "."), func(t *testing.T) {
			got := loadBare(t, func(file map[string]any) { write(file, d.Path, d.Values) })
			if diff := cmp.Diff(want, got, ignorePlaces); diff != "" {
				t.Errorf("the manual says %v, and the loader has another default (-left out +written):\n%s", d.Values, diff)
			}
		})
	}
}

func loadBare(t *testing.T, edit func(file map[string]any)) *spec.Cluster {
	t.Helper()
	var file map[string]any
	if err := yaml.Unmarshal([]byte(bare), &file); err != nil {
		t.Fatal(err)
	}
	edit(file)
	text, err := yaml.Marshal(file)
	if err != nil {
		t.Fatal(err)
	}
	loaded, findings := load.Parse("cluster.yaml", text)
	if findings.HasErrors() {
		t.Fatalf("%v in\n%s", findings, text)
	}
	return loaded.Cluster
}

// write sets the key at a path, making maps on the way and taking the first entry of a list.
func write(parent map[string]any, path, values []string) {
	name := path[0]
	switch {
	case len(path) == 1 && len(values) == 1:
		parent[name] = values[0]
	case len(path) == 1:
		parent[name] = values
	default:
		if parent[name] == nil {
			parent[name] = map[string]any{}
		}
		child := parent[name]
		if list, ok := child.([]any); ok {
			child = list[0]
		}
		write(child.(map[string]any), path[1:], values)
	}
}
