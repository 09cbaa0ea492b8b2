package podnet

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// cniCall is one plugin's part in one sandbox's network. Its JSON is the plugin's input.
type cniCall struct {
	cniPlugin
	CNIVersion    string                       `json:"cniVersion"`
	Name          string                       `json:"name"`
	RuntimeConfig map[string][]json.RawMessage `json:"runtimeConfig,omitempty"`
	PrevResult    json.RawMessage              `json:"prevResult,omitempty"`

	sandbox, netns string
}

// newCall finds a plugin in a network's config.
func newCall(config []byte, plugin, sandbox, netns string) (cniCall, error) {
	var list cniList
	if err := json.Unmarshal(config, &list); err != nil {
		return cniCall{}, fmt.Errorf("reading the pod network's config: %w", err)
	}
	i := slices.IndexFunc(list.Plugins, func(p cniPlugin) bool { return p.Type == plugin })
	if i < 0 {
		return cniCall{}, fmt.Errorf("the pod network's config lacks the plugin %s", plugin)
	}
	return cniCall{cniPlugin: list.Plugins[i], CNIVersion: list.CNIVersion, Name: list.Name, sandbox: sandbox, netns: netns}, nil
}

// add first takes away what an earlier call has left, which would be doubled or refused.
func (c cniCall) add(ctx context.Context) error {
	_ = c.run(ctx, "DEL") // there may be nothing
	return c.run(ctx, "ADD")
}

func (c cniCall) run(ctx context.Context, command string) error {
	input, err := json.Marshal(c)
	if err != nil {
		return err
	}
	plugin := exec.CommandContext(ctx, filepath.Join(plan.CNIBinDir, c.Type))
	plugin.Stdin = bytes.NewReader(input)
	plugin.Env = append(os.Environ(), "CNI_COMMAND="+command, "CNI_CONTAINERID="+c.sandbox, "CNI_NETNS="+c.netns, "CNI_IFNAME="+podLink, "CNI_PATH="+plan.CNIBinDir)
	if said, err := plugin.CombinedOutput(); err != nil {
		return fmt.Errorf("running the CNI plugin %s: %w: %s", c.Type, err, said)
	}
	return nil
}
