package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// AddonImage names the image of e2e/cmd/addon. Its registry does not exist, so only a mirror has it.
const AddonImage = "registry.lab.invalid/addon:1"

// EnforcerRepository is what a mirror is asked for, for the enforcer of NetworkPolicies.
const EnforcerRepository = "networking/kube-network-policies"

// Mirror starts the lab's registry with AddonImage in it, and edits the cluster file so that nodes
// trust it, log in to it and use it for a key of registries. They reach it as one of the
// lab.RegistryHost constants. It does not generate.
func (c *Cluster) Mirror(of, host string) *lab.Registry {
	c.T.Helper()
	ctx := c.T.Context()
	registry, err := c.Lab.StartRegistry(ctx)
	c.Must(err)
	c.T.Cleanup(registry.Close)
	addon, err := parts.Addon(ctx)
	c.Must(err)
	c.Must(registry.Push(ctx, addon, "addon", "1"))

	c.WriteFile("registry.crt", registry.CAPEM)
	c.WriteFile("registry.password", lab.RegistryPassword+"\n")
	c.Edit(fmt.Sprintf(`
registries:
  %q: {mirrors: [%q]}
  %q: {username: %s, password: "file:registry.password"}
defaults: {trustedCAs: [registry.crt]}
`, of, "https://"+host, host, lab.RegistryUser))
	return registry
}

// Bundle runs "rekindle fetch", so that the nodes get the lab's images among their artifacts. layers
// holds what parts.Images returns, by architecture. Where one lacks an image, pause stands in for it.
func (c *Cluster) Bundle(layers map[string]string) {
	c.T.Helper()
	c.T.Setenv("DOCKER_CONFIG", c.T.TempDir())
	registry, release := c.Mirror("_default", lab.RegistryHost), parts.Profile(c.Site.KubernetesVersion())
	defer registry.Close()
	for _, image := range []struct{ archive, repository, tag string }{
		{"pause.tar", "pause", release.Pause}, {"coredns.tar", "coredns/coredns", "v" + release.CoreDNS}, {"workload.tar", "workload", "1"},
		{"netpol.tar", EnforcerRepository, "v" + profiles.EnforcerVersion},
	} {
		archives := map[string]string{}
		for arch, layer := range layers {
			archives[arch] = filepath.Join(layer, parts.ImagesDir, image.archive)
			if _, err := os.Stat(archives[arch]); err != nil {
				archives[arch] = filepath.Join(layer, parts.ImagesDir, "pause.tar")
			}
		}
		c.Must(registry.PushIndex(c.T.Context(), archives, image.repository, image.tag))
	}
	c.Edit("artifacts: {images: [" + strconv.Quote(parts.WorkloadImage) + "]}")
	c.Rekindle("fetch", "--mirror", lab.MirrorURL)
	c.Edit("{registries: null, defaults: {trustedCAs: null}}")
}

// Images returns the lab's images for the host's architecture, as Bundle takes them.
func (c *Cluster) Images() map[string]string {
	c.T.Helper()
	layer, err := parts.Images(c.T.Context())
	c.Must(err)
	return map[string]string{runtime.GOARCH: layer}
}
