package load

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"slices"

	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// entry is an entry of nodes, or the defaults. Each is read once, on its own, and then merged.
type entry struct {
	*spec.Node
	files    []file     // before they are chosen by role
	units    []roleUnit // likewise
	gateways []placed
	dns      []placed
	value    *spec.Value
}

// placed is an address and where it was written.
type placed struct {
	ip  netip.Addr
	pos spec.Pos
}

func (l *loader) nodes(defaultsValue, list *spec.Value, hasPools bool) []*entry {
	if given(list) && len(list.Items) == 0 {
		l.Error(list.Pos, "the cluster has no nodes", "add at least one, with the role control-plane")
	}
	defaults := l.entry(cmp.Or(defaultsValue, &spec.Value{Kind: spec.Map}))
	if defaults.value.Refused {
		return nil // whatever a node lacks may be meant to come from there
	}
	values := items(list)
	if len(values)*countValues(defaults.value) > MaxTotalValues {
		l.Error(defaults.Pos, fmt.Sprintf("the defaults of all nodes together hold more than the limit of %d values", MaxTotalValues), "shorten the defaults")
		return nil
	}
	entries := make([]*entry, len(values))
	rolesKnown := len(values) > 0 && !refused(list)
	for i, v := range values {
		entries[i] = l.entry(v)
		l.inherit(entries[i], defaults)
		rolesKnown = rolesKnown && len(entries[i].Roles) > 0
	}
	assignEtcd(entries)
	if rolesKnown {
		l.checkRoles(entries, list.Pos, hasPools)
	}
	total, shared := 0, textSize(defaults.value)
	for _, e := range entries {
		e.Units = l.unitsFor(e)
		e.Files = l.filesFor(e)
		l.checkOSVersion(e)
		l.checkLink(e)
		l.checkLayers(e)
		l.checkLinks(e)
		l.checkDisks(e)
		l.checkImage(e)
		if total += shared + textSize(e.value) + e.localSize(); total > MaxTotalBytes {
			l.Error(e.Pos, fmt.Sprintf("the settings and files of all nodes together pass the limit of %d MiB", MaxTotalBytes>>20), "have a unit download large files instead")
			return nil
		}
	}
	return entries
}

var osVersionForm = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

func (l *loader) entry(v *spec.Value) *entry {
	e := &entry{value: v, files: l.files(v.Get("files")), units: l.units(v.Get("units")), gateways: l.gateways(v.Get("gateway")), dns: l.addressList(v.Get("dns"), "the DNS server")}
	e.Node = &spec.Node{
		Name:          l.name(v.Get("name"), "the node's name"),
		Roles:         l.roles(v.Get("roles")),
		OS:            spec.OS(textOr(v.Get("os"), "")),
		OSVersion:     textOr(v.Get("osVersion"), ""),
		Arch:          spec.Arch(textOr(v.Get("arch"), string(schema.DefaultArch))),
		Platform:      spec.Platform(textOr(v.Get("platform"), string(schema.DefaultPlatform))),
		Addresses:     l.addresses(v.Get("address")),
		MAC:           l.mac(v.Get("mac")),
		Interface:     l.linkName(v.Get("interface")),
		MTU:           intOr(v.Get("mtu"), 0),
		Bond:          l.bond(v.Get("bond")),
		VLAN:          intOr(v.Get("vlan"), 0),
		Links:         l.links(v.Get("links")),
		Install:       l.disk(v.Get("install")),
		Image:         l.ownImage(v.Get("image")),
		Packages:      l.packages(v.Get("packages")),
		EtcdDisk:      l.disk(v.Get("etcdDisk")),
		Disks:         l.disks(v.Get("disks")),
		NTP:           l.timeServers(v.Get("ntp")),
		SSHKeys:       l.sshKeys(v.Get("sshKeys")),
		TrustedCAs:    l.trustedCAs(v.Get("trustedCAs")),
		Labels:        l.labels(v.Get("labels")),
		Taints:        l.taints(v.Get("taints")),
		Sysctls:       l.sysctls(v.Get("sysctls")),
		KubeletArgs:   l.args(v.Get("kubelet").Get("args")),
		KubeletConfig: foreign(v.Get("kubelet").Get("config")),
		Containerd:    l.containerd(v.Get("containerd")),
		Butane:        foreign(v.Get("butane")),
		CloudConfig:   foreign(v.Get("cloudConfig")),
		Pos:           v.Pos,
		Keys:          make(map[string]spec.Pos, len(v.Fields)),
	}
	for _, f := range v.Fields {
		e.Keys[f.Key] = f.Value.Pos
	}
	if e.OSVersion != "" && !osVersionForm.MatchString(e.OSVersion) {
		l.Error(e.At("osVersion"), quote(e.OSVersion)+" is not a channel or a release", "write one such as stable or 24.04")
	}
	return e
}

// checkOSVersion only warns: another tool may install a release that the profile does not know.
func (l *loader) checkOSVersion(e *entry) {
	profile, ok := profiles.LookupOS(string(e.OS))
	if !ok || !osVersionForm.MatchString(e.OSVersion) || e.Image.Disk != (spec.ImageFile{}) && e.Image.Kernel != (spec.ImageFile{}) {
		return
	}
	if _, known := profile.LookupVersion(e.OSVersion); !known {
		l.Warn(e.At("osVersion"), fmt.Sprintf("Rekindle knows no release %s of %s, so it cannot install it over the network", quote(e.OSVersion), e.OS),
			"unless something else installs it, set osVersion to "+profile.VersionChoices())
	}
}

func foreign(v *spec.Value) *spec.Value {
	if v == nil || len(v.Fields) == 0 {
		return nil
	}
	return v
}

// roles returns no role if they are wrong.
func (l *loader) roles(v *spec.Value) []spec.Role {
	switch {
	case v == nil:
		return []spec.Role{schema.DefaultRole}
	case refused(v):
		return nil
	case len(v.Items) == 0:
		l.Error(v.Pos, "the list of roles is empty", "name control-plane, etcd or worker, or remove the key")
	}
	roles := make([]spec.Role, len(v.Items))
	for i, item := range v.Items {
		roles[i] = spec.Role(item.Text)
	}
	slices.Sort(roles)
	return slices.Compact(roles)
}

// assignEtcd gives etcd to the control-plane nodes if no node declares it.
func assignEtcd(entries []*entry) {
	if slices.ContainsFunc(entries, func(e *entry) bool { return e.Has(spec.EtcdMember) }) {
		return
	}
	for _, e := range entries {
		if e.Has(spec.ControlPlane) {
			e.Roles = slices.Insert(slices.Clone(e.Roles), 1, spec.EtcdMember)
		}
	}
}

// maxServers bounds the control-plane nodes and the etcd nodes. Every config lists them all, so
// without a bound the output would grow with the square of the cluster.
const maxServers = 64

func (l *loader) checkRoles(entries []*entry, pos spec.Pos, hasPools bool) {
	count := map[spec.Role]int{}
	for _, e := range entries {
		for _, role := range e.Roles {
			count[role]++
		}
	}
	switch members := count[spec.EtcdMember]; {
	case count[spec.ControlPlane] == 0:
		l.Error(pos, "no node has the role control-plane", "give it to one node, or to three for high availability")
	case max(members, count[spec.ControlPlane]) > maxServers:
		l.Error(pos, fmt.Sprintf("more than the limit of %d nodes have the role control-plane or etcd", maxServers), "give those roles to three or five nodes, not in defaults")
	case members > 7:
		l.Warn(pos, fmt.Sprintf("%d etcd members make every write slow", members), "give the role etcd to three, five or seven nodes")
	case members%2 == 0:
		l.Warn(pos, fmt.Sprintf("%d etcd members survive no more failures than %d", members, members-1), "run etcd on an odd number of nodes")
	}
	if count[spec.Worker] == 0 && !hasPools {
		l.Warn(pos, "no node has the role worker, so only pods that tolerate the taints will run", "add a worker, or add worker to a node's roles")
	}
}

// localSize returns the bytes that a node may have taken from local files.
func (e *entry) localSize() int {
	size := 0
	for _, f := range e.Files {
		size += len(f.Content)
	}
	for _, ca := range e.TrustedCAs {
		size += len(ca)
	}
	return size
}

func countValues(v *spec.Value) int {
	count := 1
	for _, item := range v.Items {
		count += countValues(item)
	}
	for _, f := range v.Fields {
		count += countValues(f.Value)
	}
	return count
}

// textSize returns the bytes of text in a value.
func textSize(v *spec.Value) int {
	size := len(v.Text)
	for _, item := range v.Items {
		size += textSize(item)
	}
	for _, f := range v.Fields {
		size += len(f.Key) + textSize(f.Value)
	}
	return size
}
