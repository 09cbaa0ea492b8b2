package scenario

import (
	"fmt"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
)

// AddonImage names the image of e2e/cmd/addon. Its registry does not exist, so only a mirror has it.
const AddonImage = "registry.lab.invalid/addon:1"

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
