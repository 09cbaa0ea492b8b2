package podnet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// resultsDir is where CNI's library keeps what it has done for each sandbox.
const resultsDir = "/var/lib/cni/results"

// attachment is one of those files.
type attachment struct {
	ContainerID string `json:"containerId"`
	NetNS       string `json:"netns"`
	// Config is the network's, as it was then.
	Config []byte `json:"config"`
	// Args are pairs of a name and a value, which say whose the sandbox is.
	Args           [][2]string `json:"cniArgs"`
	CapabilityArgs struct {
		PortMappings []json.RawMessage `json:"portMappings"`
	} `json:"capabilityArgs"`
	Result json.RawMessage `json:"result"`
}

func attachmentOf(sandbox string) (a attachment, err error) {
	text, err := os.ReadFile(filepath.Join(resultsDir, networkName+"-"+sandbox+"-"+podLink))
	if err == nil && len(text) > 0 {
		err = json.Unmarshal(text, &a)
	}
	return a, err
}

// RestoreHostPorts runs the plugin portmap again for each pod that has an address and a port of its node.
// The pods run on.
func RestoreHostPorts(ctx context.Context) error {
	var errs []error
	// With no range, every sandbox that holds an address is a stray.
	for _, sandbox := range strays(filepath.Join(leasesDir, networkName), nil) {
		switch a, err := attachmentOf(sandbox); {
		case errors.Is(err, fs.ErrNotExist): // it is starting or ending
		case err != nil:
			errs = append(errs, fmt.Errorf("reading which ports the sandbox %.12s has: %w", sandbox, err))
		case len(a.CapabilityArgs.PortMappings) > 0:
			errs = append(errs, a.mapPorts(ctx))
		}
	}
	return errors.Join(errs...)
}

func (a attachment) mapPorts(ctx context.Context) error {
	call, err := newCall(a.Config, "portmap", a.ContainerID, a.NetNS)
	if err == nil {
		call.RuntimeConfig, call.PrevResult = map[string][]json.RawMessage{"portMappings": a.CapabilityArgs.PortMappings}, a.Result
		err = call.add(ctx)
	}
	if err != nil {
		return fmt.Errorf("mapping the ports of the sandbox %.12s: %w", a.ContainerID, err)
	}
	return nil
}
