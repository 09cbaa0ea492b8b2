package planner

import (
	"net/url"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// issuerFlag can be repeated. The first issues tokens, and all are accepted.
const issuerFlag = "service-account-issuer"

func defaultIssuer(c *spec.Cluster) string {
	return "https://kubernetes.default.svc." + c.Network.DNSDomain
}

func chosenIssuers(c *spec.Cluster) (chosen []string) {
	for _, arg := range c.Kubernetes.APIServer {
		if flagName(arg) == issuerFlag {
			chosen = append(chosen, arg.Value)
		}
	}
	return chosen
}

// withIssuers returns a cluster whose arguments name its issuer, and after it the earlier ones.
func withIssuers(c *spec.Cluster, earlier []string) *spec.Cluster {
	named := *c
	named.Kubernetes.APIServer = slices.Clone(c.Kubernetes.APIServer)
	if len(chosenIssuers(c)) == 0 {
		earlier = append([]string{defaultIssuer(c)}, earlier...)
	}
	for _, issuer := range earlier {
		if !slices.Contains(chosenIssuers(&named), issuer) {
			named.Kubernetes.APIServer = append(named.Kubernetes.APIServer, spec.Arg{Name: issuerFlag, Value: issuer})
		}
	}
	return &named
}

// Issuers returns those whose tokens the plans accept.
func (p *Planner) Issuers() []string { return chosenIssuers(p.cluster) }

// checkIssuers applies the API server's rule, since the lock file would keep a wrong one for good.
func checkIssuers(args spec.Args, found *spec.Findings) {
	for _, arg := range args {
		if _, err := url.Parse(arg.Value); flagName(arg) == issuerFlag && (arg.Value == "" || strings.Contains(arg.Value, ":") && err != nil) {
			found.Error(arg.Pos, "the API server does not start with this issuer", "write a URL, such as https://issuer.example.com")
		}
	}
}
