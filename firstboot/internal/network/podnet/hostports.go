package podnet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// resultsDir is where CNI's library keeps what it has done for each sandbox.
const resultsDir = "/var/lib/cni/results"

// attachment is one of those files.
type attachment struct {
	ContainerID string `json:"containerId"`
	IfName      string `json:"ifName"`
	NetNS       string `json:"netns"`
	// Config is the network's, as it was then.
	Config         []byte `json:"config"`
	CapabilityArgs struct {
		PortMappings []json.RawMessage `json:"portMappings"`
	} `json:"capabilityArgs"`
	Result json.RawMessage `json:"result"`
}

// RestoreHostPorts runs the plugin portmap again for each pod that has an address and a port of its node.
// The pods run on.
func RestoreHostPorts(ctx context.Context) error {
	var errs []error
	// With no range, every sandbox that holds an address is a stray.
	for _, sandbox := range strays(filepath.Join(leasesDir, networkName), nil) {
		text, _ := os.ReadFile(filepath.Join(resultsDir, networkName+"-"+sandbox+"-eth0")) // it may be starting or ending
		var a attachment
		if json.Unmarshal(text, &a) == nil && len(a.CapabilityArgs.PortMappings) > 0 {
			errs = append(errs, a.mapPorts(ctx))
		}
	}
	return errors.Join(errs...)
}

func (a attachment) mapPorts(ctx context.Context) error {
	var list cniList
	if err := json.Unmarshal(a.Config, &list); err != nil {
		return fmt.Errorf("reading the network of the sandbox %.12s: %w", a.ContainerID, err)
	}
	i := slices.IndexFunc(list.Plugins, func(p cniPlugin) bool { return p.Type == "portmap" })
	if i < 0 {
		return nil
	}
	config, err := json.Marshal(struct {
		cniPlugin
		CNIVersion    string                       `json:"cniVersion"`
		Name          string                       `json:"name"`
		RuntimeConfig map[string][]json.RawMessage `json:"runtimeConfig"`
		PrevResult    json.RawMessage              `json:"prevResult"`
	}{list.Plugins[i], list.CNIVersion, list.Name, map[string][]json.RawMessage{"portMappings": a.CapabilityArgs.PortMappings}, a.Result})
	if err != nil {
		return err
	}
	// DEL first, since with nftables a second ADD would double the rules.
	for _, command := range []string{"DEL", "ADD"} {
		plugin := exec.CommandContext(ctx, filepath.Join(plan.CNIBinDir, "portmap"))
		plugin.Stdin = bytes.NewReader(config)
		plugin.Env = append(os.Environ(), "CNI_COMMAND="+command, "CNI_CONTAINERID="+a.ContainerID, "CNI_NETNS="+a.NetNS, "CNI_IFNAME="+a.IfName, "CNI_PATH="+plan.CNIBinDir)
		if said, err := plugin.CombinedOutput(); err != nil && command == "ADD" {
			return fmt.Errorf("mapping the ports of the sandbox %.12s: %w: %s", a.ContainerID, err, said)
		}
	}
	return nil
}
