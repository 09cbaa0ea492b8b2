// Package encode translates a plan into an Ignition or a cloud-init config. It decides nothing
// about the cluster.
package encode

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// The files of a config.
const (
	IgnitionFile      = "config.ign"
	UserDataFile      = "user-data"
	MetaDataFile      = "meta-data"
	NetworkConfigFile = "network-config"
)

// Input is all that goes into one config.
type Input struct {
	Plan *plan.Plan
	// Secrets are the files that the config holds beside the plan's.
	Secrets []plan.File
	// Envelope is the sealed plan.
	Envelope []byte
	// Models is shared by the nodes of one run. It may be nil.
	Models *Models

	// compressed is true if the config will be compressed as a whole.
	compressed bool
}

// closedDirs get mode 0700 before anything is written into them, because cloud-init sets a file's
// mode only after it has written the content.
var closedDirs = []string{"/etc/containerd", "/etc/rekindle", plan.SecretsDir}

// Config returns a node's config by file name. A cloud-init config has a NetworkConfigFile only if
// Rekindle configures the node's link and the platform passes that file on.
func Config(in Input) (map[string][]byte, error) {
	os, err := in.profile()
	if err != nil {
		return nil, err
	}
	return in.fit(os)
}

func (in Input) profile() (profiles.OS, error) {
	os, ok := profiles.LookupOS(in.Plan.Machine.OS)
	if !ok {
		return os, fmt.Errorf("encoding the config of %s: there is no profile of the OS %q", in.Plan.Node.Name, in.Plan.Machine.OS)
	}
	return os, nil
}

// files returns the plan's files, the secrets and the envelope, which comes last since it is not for
// reading. An initial file is written once, by the config alone, and gives way to one of the user's.
func (in Input) files(os profiles.OS, initial ...plan.File) []plan.File {
	for _, f := range os.NoReboots {
		initial = append(initial, textFile(f.Path, f.Content))
	}
	if in.holdsKeys() {
		initial = append(initial, holdFile())
	}
	initial = slices.DeleteFunc(initial, func(f plan.File) bool {
		return slices.ContainsFunc(in.Plan.Files, func(planned plan.File) bool { return planned.Path == f.Path })
	})
	files := slices.Concat(initial, in.Plan.Files, in.Secrets)
	if in.Envelope == nil {
		return files
	}
	return append(files, plan.File{Path: plan.EnvelopePath, Mode: 0o600, Content: in.Envelope})
}

func textFile(path, content string) plan.File {
	return plan.File{Path: path, Mode: 0o644, Content: plan.Content(content)}
}

// hostname is a courtesy to people: nothing in the cluster reads it.
func (in Input) hostname() string {
	const kernelLimit = 64
	name := in.Plan.Node.Name
	if len(name) > kernelLimit {
		name, _, _ = strings.Cut(name, ".")
	}
	return name
}
