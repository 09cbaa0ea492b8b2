package load

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	// Pools and their ranges are each compared with all others, so their numbers are bounded.
	maxPools  = 256
	maxRanges = 32

	maxPoolName = maxName - plan.CloneSuffix
	// shortestAbsence is the least forgetAfter, and longestReboot the least that gets no warning.
	shortestAbsence = 10 * time.Second
	longestReboot   = 5 * time.Minute
)

// poolRange is one of a pool's ranges and where it was written.
type poolRange struct {
	netip.Prefix
	pos spec.Pos
}

// poolDefaults returns the defaults without the keys that describe a single machine.
func poolDefaults(defaults *spec.Value) *spec.Value {
	shared := *defaults
	shared.Fields = slices.DeleteFunc(slices.Clone(shared.Fields), func(f spec.Field) bool { return !schema.AppliesToPools(f.Key) })
	return &shared
}

// pools reads the entries of pools and checks them against the rest of the cluster.
func (l *loader) pools(file *spec.Value, c *spec.Cluster, nodes []*entry) []*spec.Node {
	values, defaultsValue := items(file.Get("pools")), cmp.Or(file.Get("defaults"), &spec.Value{Kind: spec.Map})
	switch {
	case len(values) == 0 || len(nodes) == 0:
		return nil
	case len(values) > maxPools:
		l.Error(file.Get("pools").Pos, fmt.Sprintf("%d pools are more than the limit of %d", len(values), maxPools), "merge those that have the same settings")
		return nil
	}
	defaults, families, api := l.entry(poolDefaults(defaultsValue)), l.families(nodes), apiAddresses(file.Get("api"))
	var pools []*spec.Node
	var entries []*entry
	var taken []poolRange
	total := 0
	for _, v := range values {
		// The name is read apart, by the rules for pools.
		unnamed := *v
		unnamed.Fields = slices.DeleteFunc(slices.Clone(v.Fields), func(f spec.Field) bool { return f.Key == "name" })
		e := l.entry(&unnamed)
		if name := v.Get("name"); name != nil {
			e.Keys["name"] = name.Pos
		}
		l.inherit(e, defaults)
		l.checkOSVersion(e)
		l.checkDisks(e)
		e.Units = l.unitsFor(e)
		e.Name, e.Files = l.poolName(v.Get("name")), l.filesFor(e)
		if total += textSize(defaults.value) + textSize(v) + e.localSize(); total > MaxTotalBytes {
			l.Error(e.Pos, fmt.Sprintf("the settings and files of all pools together pass the limit of %d MiB", MaxTotalBytes>>20), "have a unit download large files instead")
			return nil
		}
		e.Pool = &spec.Pool{ForgetAfter: l.forgetAfter(v.Get("forgetAfter"))}
		for _, r := range l.poolRanges(v.Get("ranges"), families) {
			l.checkRangeFree(r, c.Nodes, api, taken)
			e.Pool.Ranges, taken = append(e.Pool.Ranges, r.Prefix), append(taken, r)
		}
		l.checkPrefixFree(e.Node, c.Nodes, pools)
		pools, entries = append(pools, e.Node), append(entries, e)
	}
	for _, pods := range c.Network.Pods {
		nodePrefix := c.Network.NodePrefixIPv6
		if pods.Addr().Is4() {
			nodePrefix = c.Network.NodePrefixIPv4
		}
		l.checkRoomForClones(pods, nodePrefix, len(nodes), pools)
		for _, e := range entries {
			if e.KubeletConfig.Get("maxPods") != nil {
				l.checkMaxPods([]*entry{e}, pods.Addr().BitLen()-nodePrefix, c.Network.BuiltinCNI, e.Pos)
			}
		}
	}
	return pools
}

// poolName returns nothing if the name is wrong.
func (l *loader) poolName(v *spec.Value) string {
	name := l.name(v, "the pool's name")
	switch {
	case len(name) > maxPoolName:
		l.Error(v.Pos, fmt.Sprintf("the pool's name is longer than %d characters, which leaves no room for a clone's MAC address", maxPoolName), "shorten it")
	case strings.Contains(name, "."):
		l.Error(v.Pos, "the pool's name "+quote(name)+" has a dot, and is only the start of a clone's name", "use "+quote(strings.ReplaceAll(name, ".", "-")))
	default:
		return name
	}
	return ""
}

func (l *loader) forgetAfter(v *spec.Value) time.Duration {
	if textOr(v, schema.DefaultForgetAfter) == "never" {
		return 0
	}
	after := l.duration(v, "forgetAfter", time.Hour)
	switch {
	case after < shortestAbsence:
		l.Error(v.Pos, "forgetAfter cannot be "+quote(v.Text), fmt.Sprintf("write %s or more, or never", shortestAbsence))
	case after < longestReboot:
		l.Warn(v.Pos, "a clone that takes more than "+v.Text+" to reboot loses its Node and its pods", "use 5m or more outside tests")
	}
	return after
}

// poolRanges returns the ranges in the order of the nodes' families, or nothing if any is wrong.
func (l *loader) poolRanges(v *spec.Value, families []spec.Address) []poolRange {
	switch {
	case v == nil || v.Refused:
		return nil
	case len(v.Items) == 0:
		l.Error(v.Pos, "the list of ranges is empty", "name the range from which DHCP gives the clones their addresses")
		return nil
	case len(v.Items) > maxRanges:
		l.Error(v.Pos, fmt.Sprintf("%d ranges are more than the limit of %d", len(v.Items), maxRanges), "use fewer and larger ones")
		return nil
	}
	rank := func(ip netip.Addr) int {
		return slices.IndexFunc(families, func(a spec.Address) bool { return a.IP.Is4() == ip.Is4() })
	}
	var ranges []poolRange
	for _, item := range items(v) {
		prefix, ok := l.prefix(item, "192.0.2.128/25")
		switch {
		case !ok:
		case families != nil && rank(prefix.Addr()) < 0:
			l.Error(item.Pos, fmt.Sprintf("%s is for %s, and the nodes have only %s (line %d)", prefix, family(prefix.Addr()), family(families[0].IP), families[0].Pos.Line), "remove it, or give every node an address of each family")
		default:
			ranges = append(ranges, poolRange{prefix, item.Pos})
		}
	}
	if len(ranges) != len(v.Items) {
		return nil
	}
	for _, a := range families {
		if !slices.ContainsFunc(ranges, func(r poolRange) bool { return r.Addr().Is4() == a.IP.Is4() }) {
			l.Error(v.Pos, fmt.Sprintf("the pool has no %s range, and the nodes have such addresses (line %d)", family(a.IP), a.Pos.Line), "give it a range for each IP family of the nodes")
		}
	}
	slices.SortStableFunc(ranges, func(a, b poolRange) int {
		return cmp.Or(rank(a.Addr())-rank(b.Addr()), a.Addr().Compare(b.Addr()))
	})
	return ranges
}

// apiAddresses returns the VIP and the other addresses that the API's certificate is valid for.
func apiAddresses(api *spec.Value) []placed {
	var addresses []placed
	for _, v := range slices.Concat([]*spec.Value{api.Get("vip"), api.Get("endpoint")}, items(api.Get("vip")), items(api.Get("sans"))) {
		// What is not a host has been reported by api.
		host, _, _ := hostPort(strings.TrimSuffix(strings.TrimPrefix(textOr(v, ""), "https://"), "/"))
		if ip, err := netip.ParseAddr(host); err == nil && !slices.ContainsFunc(addresses, func(a placed) bool { return a.ip == ip }) {
			addresses = append(addresses, placed{ip, v.Pos})
		}
	}
	return addresses
}

// checkRangeFree refuses a range in which a clone could get a certificate for another's address.
func (l *loader) checkRangeFree(r poolRange, nodes []*spec.Node, api []placed, taken []poolRange) {
	report := func(what string) {
		l.Error(r.pos, fmt.Sprintf("the pool's range %s %s", r.Prefix, what), "give the pool a range that only its clones use")
	}
	for _, n := range nodes {
		if i := slices.IndexFunc(n.IPs(), r.Contains); i >= 0 {
			report(fmt.Sprintf("covers the address %s of the node %s (line %d)", n.Addresses[i].IP, n.Name, n.Addresses[i].Pos.Line))
			break
		}
	}
	for _, a := range api {
		if r.Contains(a.ip) {
			report(fmt.Sprintf("covers the API's address %s (line %d)", a.ip, a.pos.Line))
		}
	}
	if i := slices.IndexFunc(taken, func(other poolRange) bool { return r.Overlaps(other.Prefix) }); i >= 0 {
		report(fmt.Sprintf("overlaps the pool range %s (line %d)", taken[i].Prefix, taken[i].pos.Line))
	}
	for _, other := range l.clusterRanges {
		if r.Overlaps(other.Prefix) {
			report("overlaps " + other.String())
		}
	}
}

// checkPrefixFree refuses a pool that shares its name, or whose clones' names start like another's.
func (l *loader) checkPrefixFree(pool *spec.Node, nodes, earlier []*spec.Node) {
	if pool.Name == "" {
		return
	}
	for _, other := range slices.Concat(nodes, earlier) {
		kind, line := "node", other.At("name").Line
		if other.Pool != nil {
			kind = "pool"
		}
		var cause string
		switch {
		case other.Name == pool.Name:
			cause = fmt.Sprintf("the name %s is already used on line %d", pool.Name, line)
		case strings.HasPrefix(other.Name, pool.Name+"-"):
			cause = fmt.Sprintf("the pool's prefix %s- covers the name of the %s %s (line %d)", pool.Name, kind, other.Name, line)
		case other.Pool != nil && other.Name != "" && strings.HasPrefix(pool.Name, other.Name+"-"):
			cause = fmt.Sprintf("the prefix %s- of the pool on line %d covers the name of the pool %s", other.Name, line, pool.Name)
		default:
			continue
		}
		l.Error(pool.At("name"), cause, "rename one of them")
		return
	}
}

// checkRoomForClones wants a node range for one clone of each pool. Ranges are often far larger than
// the pools in them, so it only warns if they have room for more clones than the pod range has.
func (l *loader) checkRoomForClones(pods netip.Prefix, nodePrefix, nodes int, pools []*spec.Node) {
	if nodePrefix < pods.Bits() || addressesIn(nodePrefix-pods.Bits()) < nodes {
		return // too small for the nodes alone, which is reported
	}
	held, most := addressesIn(nodePrefix-pods.Bits()), nodes
	for i, pool := range pools {
		if nodes+i+1 > held {
			r := l.clusterRanges[slices.IndexFunc(l.clusterRanges, func(r clusterRange) bool { return r.Prefix == pods })]
			l.checkPodRange(r, nodePrefix, nodes+len(pools), pool.Pos)
			return
		}
	}
	for _, pool := range pools {
		if most += mostClones(pool.Pool.Ranges); most > held {
			l.Warn(pool.At("ranges"), fmt.Sprintf("the pod range %s has room for %d clones in all, and the pools' ranges for more", pods, held-nodes),
				"if that many may run or wait to be forgotten, use a larger network.pods, which cannot change later; else narrow the ranges")
			return
		}
	}
}

// mostClones returns how many clones can have an address of each family.
func mostClones(ranges []netip.Prefix) int {
	var ipv4, ipv6 int
	for _, r := range ranges {
		if size := addressesIn(r.Addr().BitLen() - r.Bits()); r.Addr().Is4() {
			ipv4 += size
		} else {
			ipv6 += size
		}
	}
	return min(cmp.Or(ipv4, ipv6), cmp.Or(ipv6, ipv4))
}

// addressesIn stops counting at more than any cluster has nodes.
func addressesIn(bits int) int { return 1 << min(bits, 20) }
