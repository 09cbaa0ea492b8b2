package load

import (
	"fmt"
	"math/bits"
	"net/netip"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// The bounds that Kubernetes sets, in bits.
const (
	maxIPv6NodeBits = 16 // between an IPv6 pod range and the node prefix
	maxServiceBits  = 20
	minServiceBits  = 4 // cluster DNS takes the tenth address
)

// clusterRange is a pod or service range. One that was left to its default has no line.
type clusterRange struct {
	netip.Prefix
	key string
	pos spec.Pos
}

func (r clusterRange) String() string {
	if r.pos.Line == 0 {
		return fmt.Sprintf("the default %s range %s", r.key, r.Prefix)
	}
	return fmt.Sprintf("the %s range %s (line %d)", r.key, r.Prefix, r.pos.Line)
}

// at returns where to report on the range.
func (r clusterRange) at(otherwise spec.Pos) spec.Pos {
	if r.pos.Line == 0 {
		return otherwise
	}
	return r.pos
}

func (l *loader) network(v *spec.Value, api spec.API, entries []*entry) spec.Network {
	prefixes := v.Get("nodePrefix")
	n := spec.Network{
		NodePrefixIPv4: intOr(prefixes.Get("ipv4"), schema.DefaultNodePrefixIPv4),
		NodePrefixIPv6: intOr(prefixes.Get("ipv6"), schema.DefaultNodePrefixIPv6),
		DNSDomain:      strings.TrimSuffix(strings.ToLower(textOr(v.Get("dnsDomain"), schema.DefaultDNSDomain)), "."),
		BuiltinCNI:     textOr(v.Get("cni"), schema.DefaultCNI) == "builtin",
	}
	policy := v.Get("policy")
	n.Policy = n.BuiltinCNI && boolOr(policy, schema.DefaultNetworkPolicy)
	if !n.BuiltinCNI && boolOr(policy, false) {
		l.Error(policy.Pos, "only the built-in pod network enforces policies for Rekindle", "remove network.policy, and let your own pod network enforce them")
	}
	if !isDNSName(n.DNSDomain) {
		l.Error(v.Get("dnsDomain").Pos, quote(n.DNSDomain)+" is not a DNS domain", "write one such as cluster.local")
	}
	if refused(v) {
		return n
	}
	families := l.families(entries)
	pods := l.ranges(v.Get("pods"), "network.pods", families, schema.DefaultPods)
	services := l.ranges(v.Get("services"), "network.services", families, schema.DefaultServices)
	for _, r := range pods {
		n.Pods = append(n.Pods, r.Prefix)
		key, nodePrefix := "ipv6", n.NodePrefixIPv6
		if r.Addr().Is4() {
			key, nodePrefix = "ipv4", n.NodePrefixIPv4
		}
		if len(entries) > 0 && !refused(prefixes) && !refused(prefixes.Get(key)) {
			pos := entries[len(entries)-1].Pos
			if given(prefixes.Get(key)) {
				pos = prefixes.Get(key).Pos
			}
			l.checkPodRange(r, nodePrefix, len(entries), r.at(pos))
			l.checkMaxPods(entries, r.Addr().BitLen()-nodePrefix, n.BuiltinCNI, pos)
		}
	}
	for _, r := range services {
		n.Services = append(n.Services, r.Prefix)
		if size := r.Addr().BitLen(); size-r.Bits() > maxServiceBits || size-r.Bits() < minServiceBits {
			l.Error(r.pos, fmt.Sprintf("a /%d is not a size that the API server takes for Services", r.Bits()), fmt.Sprintf("use a prefix from /%d to /%d", size-maxServiceBits, size-minServiceBits))
		}
		for _, p := range pods {
			if r.Overlaps(p.Prefix) {
				l.Error(r.at(p.pos), fmt.Sprintf("%s overlaps %s", r, p), "give pods and Services ranges of their own")
			}
		}
	}
	l.clusterRanges = slices.Concat(pods, services)
	for _, r := range l.clusterRanges {
		l.checkUnused(r, entries)
		if r.Contains(api.VIP) {
			l.Error(r.at(api.VIPPos), fmt.Sprintf("%s overlaps the VIP %s (line %d)", r, api.VIP, api.VIPPos.Line), "move the VIP to the nodes' network, or set "+r.key+" to a range that this does not use")
		}
	}
	return n
}

// families returns the addresses of the first node, whose IP families and their order all the nodes
// must share. The order decides which address etcd and the API server use, so it is never guessed.
func (l *loader) families(entries []*entry) []spec.Address {
	describe := func(addresses []spec.Address) string {
		if len(addresses) == 1 {
			return "only " + family(addresses[0].IP)
		}
		return family(addresses[0].IP) + " then " + family(addresses[1].IP)
	}
	var first []spec.Address
	for _, e := range entries {
		switch {
		case len(e.Addresses) == 0:
		case first == nil:
			first = e.Addresses
		case describe(e.Addresses) != describe(first):
			l.Error(e.At("address"), fmt.Sprintf("the node has %s, and the node on line %d has %s", describe(e.Addresses), first[0].Pos.Line, describe(first)), "give every node the same IP families in the same order")
		}
	}
	return first
}

// ranges returns one range for each of the nodes' families, in the nodes' order.
func (l *loader) ranges(v *spec.Value, key string, families []spec.Address, defaults []netip.Prefix) []clusterRange {
	written := []clusterRange{{Prefix: defaults[0], key: key}, {Prefix: defaults[1], key: key}}
	if v != nil {
		if written = l.writtenRanges(v, key); written == nil || families == nil {
			return written
		}
	}
	var ordered []clusterRange
	for _, a := range families {
		i := slices.IndexFunc(written, func(r clusterRange) bool { return r.Addr().Is4() == a.IP.Is4() })
		if i < 0 {
			l.Error(v.Pos, fmt.Sprintf("%s has no %s range, and the nodes have such addresses (line %d)", key, family(a.IP), a.Pos.Line), "give it one range for each IP family of the nodes")
			return nil
		}
		ordered = append(ordered, written[i])
	}
	if v != nil && len(written) > len(ordered) {
		l.Error(v.Pos, fmt.Sprintf("%s has two IP families, and the nodes have only %s (line %d)", key, family(families[0].IP), families[0].Pos.Line), "remove a range, or give every node an address of each family")
	}
	return ordered
}

// reserved are the ranges that the kernel does not route as it does others.
var reserved = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("224.0.0.0/4"), netip.MustParsePrefix("::/8"), netip.MustParsePrefix("fe80::/10"), netip.MustParsePrefix("ff00::/8"),
}

func (l *loader) writtenRanges(v *spec.Value, key string) []clusterRange {
	var ranges []clusterRange
	var ips []netip.Addr
	for _, item := range items(v) {
		if prefix, ok := l.prefix(item, "10.244.0.0/16"); ok {
			ranges, ips = append(ranges, clusterRange{prefix, key, item.Pos}), append(ips, prefix.Addr())
		}
	}
	if v.Refused || len(ranges) != len(v.Items) || !l.oneOrDual(ips, key, v.Pos) {
		return nil
	}
	return ranges
}

func (l *loader) prefix(v *spec.Value, example string) (netip.Prefix, bool) {
	prefix, err := netip.ParsePrefix(v.Text)
	switch {
	case err != nil:
		l.Error(v.Pos, quote(v.Text)+" is not a range", "write one range in each entry, such as "+example)
	case prefix != prefix.Masked():
		l.Error(v.Pos, fmt.Sprintf("%s does not start at the beginning of a /%d", prefix, prefix.Bits()), "write "+prefix.Masked().String()+", or a longer prefix")
	case slices.ContainsFunc(reserved, prefix.Overlaps):
		l.Error(v.Pos, prefix.String()+" holds loopback, link-local, multicast or other reserved addresses", "choose a private range")
	default:
		return prefix, true
	}
	return netip.Prefix{}, false
}

func (l *loader) checkPodRange(r clusterRange, nodePrefix, nodes int, pos spec.Pos) {
	needed := bits.Len(uint(max(nodes-1, 0)))
	key := "network.nodePrefix." + strings.ToLower(family(r.Addr()))
	switch spare := nodePrefix - r.Bits(); {
	case spare < needed:
		held := 0
		if spare >= 0 {
			held = 1 << spare
		}
		remedy := fmt.Sprintf("use a /%d or larger for network.pods", max(nodePrefix-needed, 1))
		if r.Bits()+needed <= r.Addr().BitLen()-3 {
			remedy += fmt.Sprintf(", or set %s to %d", key, r.Bits()+needed)
		}
		l.Error(pos, fmt.Sprintf("%s holds %d node ranges of /%d, and the cluster needs %d", r, held, nodePrefix, nodes), remedy)
	case r.Addr().Is6() && spare > maxIPv6NodeBits:
		l.Error(pos, fmt.Sprintf("%s is more than %d bits larger than the node prefix /%d, which the controller manager refuses", r, maxIPv6NodeBits, nodePrefix),
			fmt.Sprintf("use a /%d for network.pods, or set %s to %d", nodePrefix-maxIPv6NodeBits, key, r.Bits()+maxIPv6NodeBits))
	case plan.Crowded(nodes, addressesIn(spare)):
		l.Warn(pos, fmt.Sprintf("%s holds %d node ranges of /%d, and the cluster takes %d of them", r, addressesIn(spare), nodePrefix, nodes),
			"if the cluster is not founded yet and may grow, use a larger network.pods, which cannot change later")
	}
}

// checkMaxPods warns of nodes that would accept pods for which they have no address.
func (l *loader) checkMaxPods(entries []*entry, hostBits int, builtin bool, prefixPos spec.Pos) {
	if !builtin || hostBits > 16 {
		return
	}
	usable := int64(1)<<hostBits - 3 // less the network, the bridge and the broadcast address
	for _, e := range entries {
		maxPods, pos := int64(110), prefixPos
		if v := e.KubeletConfig.Get("maxPods"); v != nil && v.Kind == spec.Int {
			maxPods, pos = v.Int, v.Pos
		}
		if maxPods > usable {
			l.Warn(pos, fmt.Sprintf("a node may run %d pods and has addresses for %d", maxPods, usable), "lower maxPods in kubelet.config, or shorten network.nodePrefix")
		}
	}
}

// checkUnused reports the first network, gateway or DNS server of the nodes that a range would hide.
func (l *loader) checkUnused(r clusterRange, entries []*entry) {
	report := func(what string, pos spec.Pos) {
		l.Error(r.at(pos), fmt.Sprintf("%s overlaps %s (line %d)", r, what, pos.Line), "set "+r.key+" to a range that the nodes' networks do not use")
	}
	for _, e := range entries {
		for _, a := range e.Addresses {
			if !r.Overlaps(a.Prefix()) {
				continue
			}
			if a.Static() {
				report("the node network "+a.Prefix().Masked().String(), a.Pos)
			} else {
				report("the node address "+a.IP.String(), a.Pos)
			}
			return
		}
		for what, list := range map[string][]placed{"the gateway ": e.gateways, "the DNS server ": e.dns} {
			if i := slices.IndexFunc(list, func(p placed) bool { return r.Contains(p.ip) }); i >= 0 {
				report(what+list[i].ip.String(), list[i].pos)
			}
		}
	}
}
