package planner

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// maxWord is the longest argument, once quoted. Ignition refuses a unit with a line of 2048 bytes;
// the limit holds for every OS, so that an argument does not work on only some nodes.
const maxWord = 2040

// Check finds the settings that clash with what Rekindle itself puts on a node. It needs no secrets.
func Check(c *spec.Cluster) spec.Findings {
	found := checkPodSecurity(c)
	if v := c.Kubernetes.Version; v.Minor > profiles.NewestMinor {
		found.Warn(v.Pos,
			fmt.Sprintf("Kubernetes %s is newer than this rekindle knows, so it gets the etcd, containerd and flags of 1.%d", v, profiles.NewestMinor),
			"use a newer rekindle")
	}
	checkAccessControl(c.Kubernetes.APIServer, &found)
	checkIssuers(c.Kubernetes.APIServer, &found)
	checkPartners(c.Kubernetes.APIServer, &found)
	checkEtcdTiming(c.Etcd.Args, &found)
	checkProxyMode(c.Kubernetes.KubeProxy, &found)
	owned, known := map[layout]map[string]string{}, sizes{}
	for _, declared := range c.Nodes {
		n := newNode(c, declared)
		for _, component := range n.components() {
			component.check(n, &found)
			n.checkInputs(component, &found)
		}
		n.checkKubeletConfig(&found)
		n.checkKubeletRules(&found)
		n.checkContainerd(&found)
		n.checkHost(&found)
		n.checkSize(known, &found)
		n.checkPackages(&found)
		n.checkPaths(owned, &found)
	}
	found.Sort()
	return found
}

// CheckSupport warns of a release of Kubernetes that is past its end of life on a given day.
func CheckSupport(c *spec.Cluster, today time.Time) (found spec.Findings) {
	v := c.Kubernetes.Version
	release, known := profiles.Kubernetes(v.Minor)
	if !known || !today.After(release.EndOfLife) {
		return nil
	}
	remedy := "get a newer rekindle, and upgrade one minor release at a time"
	for minor := v.Minor + 1; minor <= profiles.NewestMinor; minor++ {
		if later, _ := profiles.Kubernetes(minor); !today.After(later.EndOfLife) {
			remedy = fmt.Sprintf("use 1.%d or later; a running cluster upgrades one minor release at a time", minor)
			break
		}
	}
	found.Warn(v.Pos, fmt.Sprintf("Kubernetes 1.%d reached its end of life on %s, and gets no security fixes", v.Minor, release.EndOfLife.Format(time.DateOnly)), remedy)
	return found
}

func (c component) check(n node, found *spec.Findings) {
	args := c.args(n)
	if len(args) == 0 {
		return
	}
	ours := c.flags(n)
	for _, arg := range args {
		instead := c.reserved[flagName(arg)]
		if i := slices.IndexFunc(ours, func(f flag) bool { return f.name == flagName(arg) }); i >= 0 {
			if instead = ours[i].instead; ours[i].value == arg.Value && !ours[i].variable {
				instead = "" // it says what Rekindle says
			}
		}
		switch word := quoteWord(flag{name: arg.Name, value: arg.Value}.String()); {
		case instead != "":
			found.Error(arg.Pos, fmt.Sprintf("Rekindle owns the flag --%s of %s", arg.Name, c.program), instead)
		case len(word) > maxWord:
			found.Error(arg.Pos, fmt.Sprintf("--%s takes %d bytes in a unit, and the limit is %d", arg.Name, len(word), maxWord),
				"repeat the flag with parts of the list, or put the setting in a file")
		}
	}
}

func checkAccessControl(args spec.Args, found *spec.Findings) {
	for _, arg := range args {
		switch name, items := flagName(arg), splitList(arg.Value); {
		case name == "disable-admission-plugins" && slices.Contains(items, "NodeRestriction"):
			found.Error(arg.Pos, "without NodeRestriction, any kubelet could change any Node", "take it out of the list")
		case name == "authorization-mode" && slices.Contains(items, "AlwaysAllow"):
			found.Error(arg.Pos, "with AlwaysAllow, anyone who reaches the API server is its administrator", "take it out of the list")
		}
	}
}

func (n node) checkKubeletConfig(found *spec.Findings) {
	if n.KubeletConfig == nil {
		return
	}
	bare := n
	bare.Node = new(*n.Node)
	bare.KubeletConfig = nil
	// The last three are the kubelet's own defaults.
	ours := document.Merge(bare.kubeletConfig(), document.Map{"enableServer": true, "registerNode": true, "port": int64(plan.KubeletPort)}, document.Replace)
	for _, setting := range ownedKubeletSettings {
		value := n.KubeletConfig
		for key := range strings.SplitSeq(setting.key, ".") {
			// Anything but a map on the way would replace the setting as well.
			if value != nil && value.Kind == spec.Map {
				value = value.Get(key)
			}
		}
		if value != nil && !value.Refused && (value.Kind == spec.Null || !reflect.DeepEqual(value.Plain(), document.Lookup(ours, strings.Split(setting.key, ".")...))) {
			found.Error(value.Pos, "Rekindle owns the kubelet setting "+setting.key, setting.instead)
		}
	}
}

func (n node) checkHost(found *spec.Findings) {
	own := n.ownSysctls()
	for _, s := range n.Sysctls {
		// The bridge's settings may be turned off: some pod networks ask for that.
		if want, ok := own[s.Name]; ok && s.Value != want && !strings.HasPrefix(s.Name, "net.bridge.") {
			found.Error(s.Pos, fmt.Sprintf("pods have no network unless %s is %s", s.Name, want), removeIt)
		}
	}
	if n.Static() && n.Bond == nil && n.VLAN == 0 && n.Interface == "" && n.MAC == nil && n.os.Network == profiles.NetworkManager && !n.os.UsesIgnition() {
		found.Error(n.Pos, fmt.Sprintf("on %s, cloud-init must be told which link gets the static address", n.OS), "set the node's mac or interface")
	}
}
