package load

import (
	"strings"
	"testing"
)

func TestMistakesInCoreDNSAndPolicy(t *testing.T) {
	dns := func(keys string) change { return kubernetes("coreDNS: {" + keys + "}") }
	checkFaults(t, []fault{
		{"a name for a server", dns("forwarders: [dns.example.com]"), "4: error", says("not the address of a DNS server")},
		{"two in one entry", dns("forwarders: ['192.0.2.1 192.0.2.2']"), "4: error", says("one in each entry")},
		{"port 0", dns("forwarders: ['192.0.2.1:0']"), "4: error", says("not the address")},
		{"the node's stub resolver", dns("forwarders: [127.0.0.53]"), "4: error", says("the pod itself")},
		{"a loop", dns("stubDomains: {a.test: 10.96.0.10}"), "4: error", says("CoreDNS's own address")},
		{"too many", dns("forwarders: [" + strings.Repeat("192.0.2.1, ", 16) + "]"), "4: error", says("16 servers", "takes 15")},
		{"text that is no domain", dns("stubDomains: {'a { }': [192.0.2.1]}"), "4: error", says("not a DNS domain")},
		{"the root", dns("stubDomains: {.: [192.0.2.1]}"), "4: error", says("forwarders")},
		{"the cluster's own", dns("stubDomains: {svc.cluster.local: [192.0.2.1]}"), "4: error", says("cluster's own domain")},
		{"one domain in two spellings", dns("stubDomains: {a.test: [192.0.2.1], A.test.: [192.0.2.2]}"), "4: error", says("twice")},
		{"no servers", dns("stubDomains: {a.test: []}"), "4: error", says("has no servers")},
		{"no replicas", dns("replicas: 0"), "4: error", says("1")},
		{"keys beside off", dns("enabled: false, replicas: 3"), "4: warning", says("no effect")},
		{"policies on a network of the user's", top("network: {cni: none, policy: true}"), "10: error", says("your own pod network")},
	})
}

func TestServersAreReadInEveryFormAndTheNarrowestDomainComesFirst(t *testing.T) {
	c := cluster(t, kubernetes(`coreDNS: {forwarders: [192.0.2.1, "192.0.2.2:54", "2001:db8::1", "[2001:db8::2]:54"], stubDomains: {test: 192.0.2.3, A.Test.: [192.0.2.4]}}`))
	equal(t, "coreDNS", c.Kubernetes.CoreDNS, "{true 0 [192.0.2.1:53 192.0.2.2:54 [2001:db8::1]:53 [2001:db8::2]:54] [{a.test [192.0.2.4:53]} {test [192.0.2.3:53]}]}")
}
