package draft

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// Node is one machine.
type Node struct {
	ControlPlane, Etcd, Worker bool

	// Kubelet holds arguments that need no sorting out; see AddKubeletArgs.
	Kubelet Args

	name       Line
	ipv4, ipv6 netip.Addr
	addressed  string // a comment on where the address came from
	arch       string
	labels     map[string]string
	taints     []string
	disks      []disk
	sysctls    map[string]string
	config     *source.Value // the kubelet's, holding only values that may be shown
}

// AddNode adds a machine.
func (c *Cluster) AddNode(name Line) *Node {
	if _, err := netip.ParseAddr(name.Value); err == nil {
		name = Ask("the source knows this machine only as " + name.Value + "; give it a name")
	} else if name.Value != FillIn {
		name.Value = strings.ToLower(name.Value)
	}
	n := &Node{name: name, labels: map[string]string{}, sysctls: map[string]string{}, config: &source.Value{Kind: source.Map}}
	c.Nodes = append(c.Nodes, n)
	return n
}

func (n *Node) answersTo(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip == n.ipv4 || ip == n.ipv6
	}
	return host == n.name.Value
}

// SetAddress takes one address of each family from a value such as "v4,v6". A family that the node
// has already keeps its address.
func (n *Node) SetAddress(v *source.Value) {
	for _, item := range v.List() {
		for _, word := range source.Split(item.Peek()) {
			ip, err := netip.ParseAddr(strings.Trim(word, "[]"))
			family := &n.ipv6
			if ip.Is4() {
				family = &n.ipv4
			}
			switch {
			case err != nil:
				item.Skip("not an IP address, and names are never looked up")
			case ip.IsLoopback() || ip.IsUnspecified():
				item.Skip("other nodes cannot reach this address")
			case family.IsValid() && *family != ip:
				item.Skip("a node has one address of each family, and another setting gave it")
			default:
				item.Take()
				*family = ip
			}
		}
	}
}

// SetLoginAddress gives the node the address that the source tool logged in to, which may be a
// public one. Call it only if the source declares no other.
func (n *Node) SetLoginAddress(v *source.Value, setting string) {
	if n.HasAddress() {
		return
	}
	n.SetAddress(v)
	n.addressed = "from " + setting
}

// HasAddress reports whether any address is known.
func (n *Node) HasAddress() bool { return n.ipv4.IsValid() || n.ipv6.IsValid() }

// SetArch sets the processor architecture.
func (n *Node) SetArch(v *source.Value) {
	switch strings.ToLower(v.Peek()) {
	case "":
	case "amd64", "x86_64":
		v.Take()
	case "arm64", "aarch64":
		v.Take()
		n.arch = "arm64"
	default:
		v.Skip("Rekindle runs on amd64 and arm64")
	}
}

// AddLabels adds labels from a map, or from a list of key=value.
func (n *Node) AddLabels(v *source.Value) {
	for _, p := range pairs(v) {
		switch {
		case p.from.Kind == source.Bool:
			n.addLabel(p.name, p.from.Raw)
		case strings.Contains(p.value, "="):
			n.addLabelList(p.name + "=" + p.value)
		default:
			n.addLabel(p.name, p.value)
		}
		p.from.Take()
	}
}

func (n *Node) addLabelList(text string) {
	for _, word := range source.Split(text) {
		key, value, _ := strings.Cut(word, "=")
		n.addLabel(key, value)
	}
}

func (n *Node) addLabel(key, value string) {
	// Rekindle sets these from the node's roles.
	if role, ok := strings.CutPrefix(key, "node-role.kubernetes.io/"); ok &&
		(role == "control-plane" && n.ControlPlane || role == "etcd" && n.Etcd || role == "worker" && n.Worker) {
		return
	}
	n.labels[key] = value
}

// Label returns the value of a label.
func (n *Node) Label(key string) string { return n.labels[key] }

// AddTaints adds taints, each written as key=value:Effect or as a map of those three.
func (n *Node) AddTaints(v *source.Value) {
	for _, item := range v.List() {
		if item.Kind != source.Map {
			n.addTaints(item.Text())
			continue
		}
		key, value, effect := item.Get("key"), item.Get("value"), item.Get("effect")
		if key.Peek() == "" || effect.Peek() == "" || value.IsSet() && value.Peek() == "" {
			item.Skip("a taint needs a key and an effect")
			continue
		}
		n.addTaints(key.Text() + "=" + value.Text() + ":" + effect.Text())
	}
}

func (n *Node) addTaints(text string) {
	for _, taint := range source.Split(text) {
		n.taints = appendNew(n.taints, strings.Replace(taint, "=:", ":", 1))
	}
}

// AddSysctls adds kernel settings.
func (n *Node) AddSysctls(v *source.Value) {
	for _, p := range pairs(v) {
		p.from.Take()
		n.sysctls[p.name] = p.value
	}
}

// AddKubeletArgs adds arguments, moving those that have a key of their own in the cluster file.
func (n *Node) AddKubeletArgs(v *source.Value) {
	for _, p := range pairs(v) {
		switch strings.TrimLeft(p.name, "-") {
		case "node-labels":
			p.from.Take()
			n.addLabelList(p.value)
		case "register-with-taints":
			p.from.Take()
			n.addTaints(p.value)
		case "node-ip":
			n.SetAddress(&source.Value{Kind: source.String, Raw: p.value, From: []*source.Value{p.from}})
		case "config":
			p.from.Skip("Rekindle writes the kubelet's config file; add to it under kubelet.config")
		default:
			n.Kubelet.add(p)
		}
	}
}

// AddKubeletConfig adds the fields of a KubeletConfiguration.
func (n *Node) AddKubeletConfig(v *source.Value) {
	for _, f := range v.Entries() {
		switch f.Key {
		case "apiVersion", "kind":
			f.Value.Take()
		case "featureGates":
			n.Kubelet.AddGates(f.Value)
		default:
			n.SetKubeletConfig(f.Key, f.Value)
		}
	}
}

// SetKubeletConfig sets one field of the kubelet's config.
func (n *Node) SetKubeletConfig(key string, v *source.Value) {
	if shown := showable(key, v); shown != nil {
		n.config.Put(key, shown)
	}
}

// SetKubeletNumber sets a field that the kubelet wants as a number, however the source wrote it.
func (n *Node) SetKubeletNumber(key string, v *source.Value) {
	if _, err := strconv.Atoi(v.Peek()); err == nil {
		n.config.Put(key, &source.Value{Kind: source.Number, Raw: v.Text()})
	}
}

// SetKubeletFlag sets a field that the kubelet wants as true or false.
func (n *Node) SetKubeletFlag(key string, v *source.Value) {
	if on, ok := source.ParseFlag(v.Peek()); ok {
		v.Take()
		n.config.Put(key, &source.Value{Kind: source.Bool, Raw: strconv.FormatBool(on)})
	}
}

// showable takes and copies the parts of a value that are neither secret nor opaque.
func showable(name string, v *source.Value) *source.Value {
	if !v.IsSet() {
		return nil
	}
	if source.NamesSecret(name) && v.Kind != source.Bool {
		v.Skip(source.Secret)
		return nil
	}
	out := &source.Value{Kind: v.Kind}
	for _, item := range v.Items {
		out.Items = append(out.Items, showable("", item))
	}
	out.Items = slices.DeleteFunc(out.Items, func(item *source.Value) bool { return item == nil })
	for _, f := range v.Fields {
		if shown := showable(f.Key, f.Value); shown != nil {
			out.Put(f.Key, shown)
		}
	}
	if v.Kind != source.List && v.Kind != source.Map {
		if out.Raw = scalarText(v); out.Raw != "" {
			v.Take()
		}
	}
	if !out.IsSet() {
		return nil
	}
	return out
}
