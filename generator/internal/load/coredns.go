package load

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// maxDNSServers is how many CoreDNS takes for one domain.
const maxDNSServers = 15

func (l *loader) coreDNS(v *spec.Value, network spec.Network) spec.CoreDNS {
	dns := spec.CoreDNS{
		Enabled: boolOr(v.Get("enabled"), schema.DefaultCoreDNSEnabled), Replicas: intOr(v.Get("replicas"), 0),
		Forwarders: l.dnsServers(v.Get("forwarders"), network),
	}
	for _, f := range fields(v.Get("stubDomains")) {
		stub := spec.StubDomain{Name: strings.TrimSuffix(strings.ToLower(f.Key), "."), Servers: l.dnsServers(f.Value, network)}
		switch {
		case !isDNSName(stub.Name):
			l.Error(f.Pos, quote(f.Key)+" is not a DNS domain", "write one such as corp.example.com; the servers for all other names are forwarders")
		case strings.HasSuffix("."+stub.Name, "."+network.DNSDomain):
			l.Error(f.Pos, stub.Name+" is in the cluster's own domain, "+network.DNSDomain, "name a domain outside it")
		case slices.ContainsFunc(dns.StubDomains, func(other spec.StubDomain) bool { return other.Name == stub.Name }):
			l.Error(f.Pos, stub.Name+" is there twice", "list its servers in one place")
		case len(items(f.Value)) == 0 && !refused(f.Value):
			l.Error(f.Pos, stub.Name+" has no servers", "list their addresses, or remove it")
		default:
			dns.StubDomains = append(dns.StubDomains, stub)
		}
	}
	// CoreDNS takes the first that fits.
	slices.SortFunc(dns.StubDomains, func(a, b spec.StubDomain) int {
		return cmp.Or(cmp.Compare(len(b.Name), len(a.Name)), cmp.Compare(a.Name, b.Name))
	})
	if !dns.Enabled && (dns.Replicas > 0 || dns.Forwarders != nil || dns.StubDomains != nil) {
		l.Warn(v.Get("enabled").Pos, "CoreDNS is turned off, so its other keys have no effect", "remove them")
	}
	return dns
}

func (l *loader) dnsServers(v *spec.Value, network spec.Network) (servers []netip.AddrPort) {
	for _, item := range items(v) {
		host, port, ok := hostPort(item.Text)
		ip, err := netip.ParseAddr(host)
		switch {
		case !ok || err != nil || ip.IsUnspecified() || ip.IsMulticast():
			l.Error(item.Pos, quote(item.Text)+" is not the address of a DNS server", "write one in each entry, such as 192.0.2.53, 192.0.2.53:5353 or \"[2001:db8::53]:5353\"")
		case ip.IsLoopback():
			l.Error(item.Pos, "in CoreDNS's pod, "+host+" is the pod itself", "write an address at which pods reach the server")
		case len(network.Services) > 0 && ip == network.DNSAddress():
			l.Error(item.Pos, host+" is CoreDNS's own address", "write that of another server")
		default:
			servers = append(servers, netip.AddrPortFrom(ip, cmp.Or(port, 53)))
		}
	}
	if len(servers) > maxDNSServers {
		l.Error(v.Pos, fmt.Sprintf("these are %d servers, and CoreDNS takes %d", len(servers), maxDNSServers), "list fewer")
	}
	return servers
}
