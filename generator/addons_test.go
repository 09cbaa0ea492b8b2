package generator_test

import (
	"path/filepath"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/rekindle-k8s/rekindle/generator"
)

func TestAddonExamplesValidateWithoutAWarning(t *testing.T) {
	paths, err := filepath.Glob("../examples/addons/*/cluster.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no examples: %v", err)
	}
	for _, path := range paths {
		if _, findings := generator.Load(path); len(findings) > 0 {
			t.Error(findings)
		}
	}
}

func TestCalicosPoolsAreThePodRanges(t *testing.T) {
	var cluster struct{ Network struct{ Pods []string } }
	var values struct {
		Installation struct {
			CalicoNetwork struct{ IPPools []struct{ CIDR string } }
		}
	}
	decodeAddon(t, "calico/cluster.yaml", &cluster)
	decodeAddon(t, "calico/values.yaml", &values)
	var pools []string
	for _, pool := range values.Installation.CalicoNetwork.IPPools {
		pools = append(pools, pool.CIDR)
	}
	if len(pools) == 0 || !slices.Equal(pools, cluster.Network.Pods) {
		t.Errorf("values.yaml has the pools %v, and network.pods is %v", pools, cluster.Network.Pods)
	}
}

// In any other mode, Cilium has a pool of its own, which does not follow network.pods.
func TestCiliumUsesTheNodesPodRanges(t *testing.T) {
	var values struct{ IPAM struct{ Mode string } }
	decodeAddon(t, "cilium/values.yaml", &values)
	if values.IPAM.Mode != "kubernetes" {
		t.Errorf("ipam.mode is %q, want kubernetes", values.IPAM.Mode)
	}
}

func decodeAddon(t *testing.T, name string, into any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(example(t, "addons/"+name)), into); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
}
