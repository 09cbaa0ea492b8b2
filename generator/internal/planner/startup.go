package planner

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// This file finds arguments of the right name and type with which a program would still not start.

// checkEtcdTiming applies etcd's rule for its two timeouts, of which people often raise only one.
func checkEtcdTiming(args spec.Args, found *spec.Findings) {
	const factor, longest = 5, 50000
	heartbeat, election := uint64(100), uint64(1000)
	var pos spec.Pos
	for _, arg := range args {
		value, err := strconv.ParseUint(arg.Value, 0, 32)
		switch {
		case arg.Name != "heartbeat-interval" && arg.Name != "election-timeout":
		case err != nil:
			return // the check of types reports it
		case arg.Name == "heartbeat-interval":
			heartbeat, pos = value, arg.Pos
		default:
			election, pos = value, arg.Pos
		}
	}
	if heartbeat == 0 || election < factor*heartbeat || election > longest {
		found.Error(pos, fmt.Sprintf("etcd does not start with a heartbeat-interval of %d ms and an election-timeout of %d ms", heartbeat, election),
			fmt.Sprintf("set both, with the timeout at least %d times the interval and at most %d", factor, longest))
	}
}

// checkPartners finds arguments of the API server that need or exclude each other.
func checkPartners(args spec.Args, found *spec.Findings) {
	given := func(name string) bool {
		value, _ := lastValue(args, name)
		return value != ""
	}
	for _, arg := range args {
		var needs, excludes []string
		switch name := flagName(arg); {
		case strings.HasPrefix(name, "oidc-"):
			needs, excludes = []string{"oidc-issuer-url", "oidc-client-id"}, []string{"authentication-config"}
		case name == "authorization-mode" && slices.Contains(splitList(arg.Value), "Webhook"):
			needs, excludes = []string{"authorization-webhook-config-file"}, []string{"authorization-config"}
		case name == "authorization-mode" && slices.Contains(splitList(arg.Value), "ABAC"):
			needs, excludes = []string{"authorization-policy-file"}, []string{"authorization-config"}
		case name == "authorization-mode", strings.HasPrefix(name, "authorization-webhook-"):
			excludes = []string{"authorization-config"}
		case name == "enable-admission-plugins":
			for _, plugin := range splitList(arg.Value) {
				if plugin == "EventRateLimit" || plugin == "ImagePolicyWebhook" {
					needs = []string{admissionFlag}
				}
			}
		}
		if i := slices.IndexFunc(needs, func(name string) bool { return !given(name) }); i >= 0 {
			found.Error(arg.Pos, fmt.Sprintf("the API server does not start with this --%s and no --%s", arg.Name, needs[i]), "add that, or remove this")
		} else if i := slices.IndexFunc(excludes, given); i >= 0 {
			found.Error(arg.Pos, fmt.Sprintf("the API server does not start with both --%s and --%s", arg.Name, excludes[i]), "put the setting in that file")
		}
		if flagName(arg) == "oidc-issuer-url" && !strings.HasPrefix(arg.Value, "https://") && !strings.HasPrefix(arg.Value, schema.FillIn) {
			found.Error(arg.Pos, "the API server does not start with an --oidc-issuer-url that is not HTTPS", "write it as https://login.example.com")
		}
	}
}

func checkProxyMode(args spec.Args, found *spec.Findings) {
	for _, arg := range args {
		if flagName(arg) == "proxy-mode" && !slices.Contains([]proxyMode{nftablesMode, iptablesMode, ipvsMode}, proxyMode(arg.Value)) {
			found.Error(arg.Pos, fmt.Sprintf("%q is not a mode of kube-proxy on Linux", arg.Value), "use nftables, iptables or ipvs")
		}
	}
}

// inputFlags name a file without which the program exits.
var inputFlags = []string{
	"admission-control-config-file", "audit-policy-file", "audit-webhook-config-file", "authentication-config",
	"authentication-token-webhook-config-file", "authorization-config", "authorization-webhook-config-file",
	"egress-selector-config-file", "encryption-provider-config", "image-credential-provider-config", "oidc-ca-file",
	"token-auth-file", "tracing-config-file",
}

// checkInputs only warns, since the file may be part of the image.
func (n node) checkInputs(c component, found *spec.Findings) {
	for _, arg := range c.args(n) {
		if !slices.Contains(inputFlags, flagName(arg)) || !strings.HasPrefix(arg.Value, "/") || within(arg.Value, "/etc/rekindle") {
			continue
		}
		if !slices.ContainsFunc(n.claims(), func(written claim) bool { return written.path == arg.Value }) {
			found.Warn(arg.Pos, fmt.Sprintf("%s does not start without the file in --%s, and a node that runs it is given no such file", c.program, arg.Name),
				"add the file to files, unless the image has it")
		}
	}
}
