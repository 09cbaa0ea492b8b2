package load

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// inherit merges the defaults under a node.
func (l *loader) inherit(e, defaults *entry) {
	replace(e, "name", &e.Name, defaults.Name)
	replace(e, "roles", &e.Roles, defaults.Roles)
	replace(e, "os", &e.OS, defaults.OS)
	replace(e, "osVersion", &e.OSVersion, defaults.OSVersion)
	replace(e, "arch", &e.Arch, defaults.Arch)
	replace(e, "platform", &e.Platform, defaults.Platform)
	replace(e, "address", &e.Addresses, defaults.Addresses)
	replace(e, "gateway", &e.gateways, defaults.gateways)
	replace(e, "dns", &e.dns, defaults.dns)
	replace(e, "mac", &e.MAC, defaults.MAC)
	replace(e, "interface", &e.Interface, defaults.Interface)
	replace(e, "mtu", &e.MTU, defaults.MTU)
	replace(e, "vlan", &e.VLAN, defaults.VLAN)
	replace(e, "links", &e.Links, defaults.Links)
	replace(e, "install", &e.Install, defaults.Install)
	replace(e, "image", &e.Image, defaults.Image)
	replace(e, "packages", &e.Packages, defaults.Packages)
	replace(e, "etcdDisk", &e.EtcdDisk, defaults.EtcdDisk)
	replace(e, "disks", &e.Disks, defaults.Disks)
	replace(e, "ntp", &e.NTP, defaults.NTP)
	replace(e, "sshKeys", &e.SSHKeys, defaults.SSHKeys)
	replace(e, "trustedCAs", &e.TrustedCAs, defaults.TrustedCAs)
	replace(e, "taints", &e.Taints, defaults.Taints)
	replace(e, "containerd", &e.Containerd, defaults.Containerd)

	l.inheritBond(e, defaults)
	e.BMC = l.bmc(e.value.Get("bmc"), defaults.value.Get("bmc"))
	e.Labels = mergeSorted(defaults.Labels, e.Labels, func(x spec.Label) string { return x.Key })
	e.Sysctls = mergeSorted(defaults.Sysctls, e.Sysctls, func(x spec.Sysctl) string { return x.Name })
	e.units = mergeBy(defaults.units, e.units, func(x roleUnit) string { return x.Name })
	e.files = mergeBy(defaults.files, e.files, func(x file) string { return x.Path })
	e.KubeletArgs = mergeBy(defaults.KubeletArgs, e.KubeletArgs, func(x spec.Arg) string { return x.Name })
	e.KubeletConfig = mergeMaps(defaults.KubeletConfig, e.KubeletConfig)

	// The defaults of a mixed cluster hold both; a node that names the wrong one is a mistake.
	if e.OS.UsesIgnition() {
		if e.CloudConfig != nil {
			l.Error(e.CloudConfig.Pos, fmt.Sprintf("%s does not run cloud-init, so cloudConfig would be ignored", e.OS), "use butane, files or units")
		}
		e.Butane, e.CloudConfig = mergeMaps(defaults.Butane, e.Butane), nil
	} else {
		if e.Butane != nil && e.OS != "" {
			l.Error(e.Butane.Pos, fmt.Sprintf("%s does not run Ignition, so butane would be ignored", e.OS), "use cloudConfig, files or units")
		}
		e.Butane, e.CloudConfig = nil, mergeMaps(defaults.CloudConfig, e.CloudConfig)
	}

	own := e.Keys
	e.Keys = maps.Clone(defaults.Keys)
	maps.Copy(e.Keys, own)
}

// replace takes the default unless the node has the key.
func replace[T any](e *entry, key string, value *T, fallback T) {
	if _, ok := e.Keys[key]; !ok {
		*value = fallback
	}
}

// mergeBy returns the entries of base whose key is not in over, and then over.
func mergeBy[T any](base, over []T, key func(T) string) []T {
	if len(over) == 0 {
		return slices.Clip(base)
	}
	replaced := make(map[string]bool, len(over))
	for _, x := range over {
		replaced[key(x)] = true
	}
	return append(slices.DeleteFunc(slices.Clone(base), func(x T) bool { return replaced[key(x)] }), over...)
}

func mergeSorted[T any](base, over []T, key func(T) string) []T {
	merged := mergeBy(base, over, key)
	slices.SortFunc(merged, func(a, b T) int { return cmp.Compare(key(a), key(b)) })
	return merged
}

// mergeMaps merges maps at every depth. Any other value of over replaces base.
func mergeMaps(base, over *spec.Value) *spec.Value {
	if base == nil || over == nil || base.Kind != spec.Map || over.Kind != spec.Map {
		return cmp.Or(over, base)
	}
	merged := &spec.Value{Kind: spec.Map, Pos: over.Pos, Fields: slices.Clone(base.Fields)}
	index := make(map[string]int, len(base.Fields))
	for i, f := range base.Fields {
		index[f.Key] = i
	}
	for _, f := range over.Fields {
		if i, ok := index[f.Key]; ok {
			f.Value = mergeMaps(base.Fields[i].Value, f.Value)
			merged.Fields[i] = f
		} else {
			merged.Fields = append(merged.Fields, f)
		}
	}
	return merged
}
