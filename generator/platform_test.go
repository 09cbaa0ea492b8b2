package generator_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/rekindle-k8s/rekindle/generator"
)

// limits are in bytes of config, as the vendors document them.
var limits = map[string]int{
	"proxmox": 1 << 20, "vmware": 65536, "openstack": 49149, "aws": 16384, "azure": 65535, "gce": 262144, "hetzner": 32768,
}

// onCloud returns a cluster file with a control plane of each config format, on lines 8 and 9.
func onCloud(platform, defaults string) string {
	return `apiVersion: rekindle/v1
kind: Cluster
name: demo
kubernetes: {version: 1.34.3}
artifacts: {url: "http://192.0.2.1:8080"}
defaults: {platform: ` + platform + `, roles: [control-plane, worker], ` + defaults + `}
nodes:
  - {name: a, os: flatcar, address: 192.0.2.11}
  - {name: b, os: debian, address: 192.0.2.12}
`
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

func TestControlPlanesFitEveryPlatform(t *testing.T) {
	for platform, limit := range limits {
		t.Run(platform, func(t *testing.T) {
			out := generate(t, onCloud(platform, ""), generator.Lock{})
			if !reflect.DeepEqual(out, generate(t, onCloud(platform, ""), generator.Lock{})) {
				t.Error("a second run differs")
			}
			for _, n := range out.Index.Nodes {
				values := map[string]string{n.Config: string(out.Files[n.Config])}
				if platform == "vmware" {
					clear(values)
					if err := json.Unmarshal(out.Files[n.Guestinfo], &values); err != nil {
						t.Fatal(err)
					}
				}
				for name, value := range values {
					if len(value) == 0 || len(value) > limit || !utf8.ValidString(value) {
						t.Errorf("%s has %d bytes, or is not text", name, len(value))
					}
				}
				if detached := out.Files[n.DetachedPlan] != nil; detached != (platform == "aws") {
					t.Errorf("%s: the plan is detached: %t", n.Name, detached)
				}
			}
		})
	}
}

func TestAConfigThatCannotFitIsAFindingWithBothSizes(t *testing.T) {
	file := "files: [{path: /etc/big, content: " + noise(70<<10) + "}]"
	for name, c := range map[string]struct{ text, says string }{
		"a large file":              {onCloud("aws", file), `has \d{5,6} bytes when compressed, and aws takes 16384 \(its largest part is the file /etc/big.*; put large files in the image`},
		"a large file in VMware":    {onCloud("vmware", file), `has \d{5,6} bytes when compressed, and vmware takes 65536`},
		"nowhere to leave its plan": {edit(t, onCloud("aws", ""), "artifacts:", "#"), `has \d{5} bytes when compressed, and aws takes 16384; set artifacts.url`},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := generator.Generate(parse(t, c.text), inputs(t, generator.Lock{}))
			findings, _ := errors.AsType[generator.Findings](err)
			if len(findings) != 2 {
				t.Fatalf("want a finding for each node, got %v", err)
			}
			for i, f := range findings {
				if f.Line != 8+i || !regexp.MustCompile(c.says).MatchString(f.String()) {
					t.Errorf("want line %d and %s, got %v", 8+i, c.says, f)
				}
			}
		})
	}
}

func TestOnlyMachinesThatCanTakeASeedGetOne(t *testing.T) {
	for platform, want := range map[string]int{"metal": 2, "qemu": 2, "proxmox": 2, "vmware": 2, "gce": 0, "openstack": 0} {
		out := generate(t, edit(t, onCloud(platform, ""), "artifacts:", "#"), generator.Lock{})
		if len(out.Seeds) != want || (out.Index.Nodes[0].Seed == "") != (want == 0) {
			t.Errorf("%s: the seeds are %v, and the index names %q", platform, out.Seeds, out.Index.Nodes[0].Seed)
		}
	}
}

// jsonFields adds the name of every field that JSON gives a type, at any depth.
func jsonFields(t reflect.Type, names map[string]bool) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		jsonFields(t.Elem(), names)
	case reflect.Struct:
		for field := range t.Fields() {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
				names[name] = true
			}
			if field.IsExported() {
				jsonFields(field.Type, names)
			}
		}
	default:
	}
}

// The manual is the promise: no field may be missing from it, and none that it lists may go.
func TestTheManualListsTheFieldsOfTheIndex(t *testing.T) {
	page, err := os.ReadFile("../docs/index-json.md")
	if err != nil {
		t.Fatal(err)
	}
	listed, actual := map[string]bool{}, map[string]bool{}
	for _, cell := range regexp.MustCompile("(?m)^\\| `.*?` \\|").FindAllString(string(page), -1) {
		for _, name := range regexp.MustCompile(`\w+`).FindAllString(cell, -1) {
			listed[name] = true
		}
	}
	jsonFields(reflect.TypeFor[generator.Index](), actual)
	if got, want := fmt.Sprint(slices.Sorted(maps.Keys(listed))), fmt.Sprint(slices.Sorted(maps.Keys(actual))); got != want {
		t.Errorf("the manual lists\n%s, and the index has\n%s", got, want)
	}
}

func TestTheManualsBondAndDisksGenerate(t *testing.T) {
	_, nodes, _ := strings.Cut(example(t, "../docs/hardware.md"), "```yaml\n")
	nodes, _, _ = strings.Cut(nodes, "```")
	head, _, _ := strings.Cut(example(t, "minimal.yaml"), "nodes:")
	if n := generate(t, head+nodes, generator.Lock{}).Index.Nodes[0]; n.Network.Bond == nil || len(n.DataDisks) != 2 {
		t.Errorf("the index has %+v", n)
	}
}

func TestExamplesOfMachinesGenerateWithoutAWarning(t *testing.T) {
	for _, name := range []string{"hardware.yaml", "vms.yaml", "terraform/cluster.yaml"} {
		if _, findings := generator.Load("../examples/" + name); len(findings) > 0 {
			t.Error(findings)
		}
		generate(t, example(t, name), generator.Lock{})
	}
}
