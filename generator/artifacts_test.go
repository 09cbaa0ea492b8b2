package generator_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator"
)

func TestTheManualsAirGapNeedsAllThatIsSupplied(t *testing.T) {
	page, err := os.ReadFile("../docs/air-gap.md")
	if err != nil {
		t.Fatal(err)
	}
	_, keys, _ := strings.Cut(string(page), "```yaml\n")
	keys, _, _ = strings.Cut(keys, "```")
	text := example(t, "minimal.yaml") + "  - {name: arm, address: 192.0.2.99/24, mac: '52:54:00:00:00:99', arch: arm64, install: {disk: /dev/sda}}\n" + keys
	cluster := parse(t, text)
	supplies, err := cluster.Supplies()
	if err != nil {
		t.Fatal(err)
	}
	if len(supplies.Images) != 4 || !slices.Equal(supplies.Arches, []string{"amd64", "arm64"}) ||
		len(supplies.Installs) != 1 || supplies.Installs[0].OS != "flatcar" || supplies.Installs[0].Arch != "arm64" {
		t.Errorf("the supplies are %+v", supplies)
	}

	pin := strings.Repeat("a", 64)
	lock := generator.Lock{Artifacts: map[string]string{}, Images: map[string]generator.LockedImage{}}
	for _, d := range supplies.Downloads {
		lock.Artifacts[d.URL] = pin
	}
	for _, name := range supplies.Images {
		lock.Images[name] = generator.LockedImage{Digest: "sha256:" + pin, Archives: map[string]string{"amd64": pin}}
	}
	if _, err := generator.Generate(cluster, inputs(t, lock)); err == nil || !strings.Contains(err.Error(), "rekindle fetch") {
		t.Errorf("without the images for arm64: %v", err)
	}
	for _, image := range lock.Images {
		image.Archives["arm64"] = pin
	}
	out := generate(t, text, lock)
	for _, d := range out.Index.Downloads {
		if d.SHA256 != pin {
			t.Errorf("%s was not among the supplies", d.URL)
		}
	}
	if len(out.Lock.Images) != 4 || len(out.Seeds) > 0 {
		t.Errorf("it pins %v, and has the seeds %v beside a URL", out.Lock.Images, out.Seeds)
	}
}
