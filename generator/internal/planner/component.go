package planner

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// component is a program whose flags Rekindle decides.
type component struct {
	program, unit, description string
	flags                      func(node) flags
	args                       func(node) spec.Args
	// reserved maps flags that Rekindle does not set, and users must not, to what to do instead.
	reserved map[string]string
	// gated is true if kubernetes.featureGates is passed as a flag.
	gated bool
	// gates are those that Rekindle turns on, each unless the user gives the older flag for the same thing.
	gates map[string]string
	// oomScore makes the kernel end pods first. The kubelet and kube-proxy set their own.
	oomScore int
	envFile  string
	dataDir  string
}

// flag is one of Rekindle's arguments.
type flag struct {
	name, value string
	// instead, if set, makes the flag Rekindle's own, and tells a user who sets it what to do.
	instead string
	// variable is true if value names an environment variable for systemd to expand.
	variable bool
	// suffix follows the variable's value.
	suffix string
	// additive is true if value is a list, with commas, to which a user's value adds.
	additive bool
}

func (f flag) String() string {
	if f.variable {
		return "--" + f.name + "=${" + f.value + "}" + f.suffix
	}
	return "--" + f.name + "=" + f.value
}

type flags []flag

// Remedies that several flags share.
const (
	removeIt     = "remove it"
	useAddress   = "set the node's address"
	useName      = "set the node's name"
	usePods      = "set network.pods"
	useServices  = "set network.services"
	useMetrics   = "set kubernetes.metrics"
	useCloud     = "set kubernetes.cloudProvider"
	fixedPort    = "remove it, since the port is fixed"
	ownCerts     = "remove it, since Rekindle issues the certificates"
	ownAuthRules = "remove it, since nodes could not join or be reached safely with another value"
)

// own adds a flag that users cannot set.
func (fs *flags) own(name, value, instead string) {
	*fs = append(*fs, flag{name: name, value: value, instead: instead})
}

// prefer adds a flag that a user's argument replaces.
func (fs *flags) prefer(name, value string) { *fs = append(*fs, flag{name: name, value: value}) }

// keyPair passes one file as both the certificate and the key.
func (fs *flags) keyPair(certFlag, keyFlag, path string) {
	fs.own(certFlag, path, ownCerts)
	fs.own(keyFlag, path, ownCerts)
}

// components returns the node's programs in the order in which they start.
func (n node) components() []component {
	var list []component
	if n.Has(spec.EtcdMember) {
		list = append(list, etcd)
	}
	if n.Has(spec.ControlPlane) {
		list = append(list, apiServer, controllerManager, scheduler)
	}
	list = append(list, kubelet)
	if n.cluster.Kubernetes.KubeProxyEnabled {
		list = append(list, kubeProxy)
	}
	return list
}

const gatesFlag = "feature-gates"

// command merges the user's arguments into Rekindle's. The result is sorted by name, and an
// argument that the user repeats keeps its order.
func (c component) command(n node) flags {
	list := c.flags(n)
	gates := map[string]string{}
	for gate, olderFlag := range c.gates {
		if _, given := lastValue(c.args(n), olderFlag); !given {
			gates[gate] = "true"
		}
	}
	if c.gated {
		for _, gate := range n.cluster.Kubernetes.FeatureGates {
			gates[gate.Name] = strconv.FormatBool(gate.Enabled)
		}
	}
	var added flags
	for _, arg := range c.args(n) {
		i := slices.IndexFunc(list, func(f flag) bool { return f.name == flagName(arg) })
		switch {
		case flagName(arg) == gatesFlag:
			for _, gate := range splitList(arg.Value) {
				name, value, _ := strings.Cut(gate, "=")
				gates[strings.TrimSpace(name)] = strings.TrimSpace(value)
			}
		case i >= 0 && list[i].additive:
			for _, item := range splitList(arg.Value) {
				if !slices.Contains(splitList(list[i].value), item) {
					list[i].value += "," + item
				}
			}
		default:
			if i >= 0 {
				list = slices.Delete(list, i, i+1)
			}
			added.prefer(arg.Name, arg.Value)
		}
	}
	if len(gates) > 0 {
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(gates)) {
			pairs = append(pairs, name+"="+gates[name])
		}
		added.prefer(gatesFlag, strings.Join(pairs, ","))
	}
	list = append(list, added...)
	slices.SortStableFunc(list, func(a, b flag) int { return strings.Compare(a.name, b.name) })
	return list
}

// flagName returns the name as Kubernetes reads it: it takes an underscore for a dash.
func flagName(arg spec.Arg) string { return strings.ReplaceAll(arg.Name, "_", "-") }

// lastValue returns the value that the user gave a flag.
func lastValue(args spec.Args, name string) (string, bool) {
	for _, arg := range slices.Backward(args) {
		if flagName(arg) == name {
			return arg.Value, true
		}
	}
	return "", false
}

func splitList(value string) []string {
	var items []string
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func joinList[T interface{ String() string }](items []T) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return strings.Join(texts, ",")
}

// Commands returns the arguments, as --name=value, of etcd and each Kubernetes program on a node.
func Commands(c *spec.Cluster, n *spec.Node) map[string][]string {
	planned := newNode(c, n)
	commands := map[string][]string{}
	for _, component := range planned.components() {
		for _, f := range component.command(planned) {
			commands[component.program] = append(commands[component.program], f.String())
		}
	}
	return commands
}
