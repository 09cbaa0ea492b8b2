package planner

import (
	"slices"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// Images returns the names of the images that every node preloads, sorted.
func Images(c *spec.Cluster) []string {
	release := c.Release()
	names := append([]string{release.PauseImage()}, c.Artifacts.Images...)
	if c.Kubernetes.CoreDNS.Enabled {
		names = append(names, release.CoreDNSImage())
	}
	if c.Network.Policy {
		names = append(names, profiles.EnforcerImage)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Downloads returns what a node downloads, with the digests that are pinned. It needs no secrets.
func Downloads(c *spec.Cluster, n *spec.Node, digests map[string]string) []plan.Artifact {
	return newNode(c, n).artifacts(digests)
}

// images leaves out those that have not been fetched, which containerd pulls when they are needed.
func (n node) images(archives map[string]map[string]string) []plan.Image {
	var images []plan.Image
	for _, name := range Images(n.cluster) {
		if digest := archives[name][string(n.Arch)]; digest != "" {
			images = append(images, plan.Image{Name: name, SHA256: digest})
		}
	}
	return images
}
