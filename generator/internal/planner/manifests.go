package planner

import (
	"embed"
	"encoding/json"
	"fmt"
	"strings"
	"text/template"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
	"github.com/rekindle-k8s/rekindle/profiles"
)

//go:embed assets/*.yaml
var manifestFiles embed.FS

// maxRecord is the longest signed record that a CSR may carry.
const maxRecord = 16 << 10

// quoted is text that a template can only show as a YAML string.
type quoted string

func (q quoted) String() string {
	text, _ := json.Marshal(string(q)) // encoding a string cannot fail
	return string(text)
}

// manifestValues is all that the embedded manifests can refer to.
type manifestValues struct {
	NodeGroup, AdminGroup, ApproverUser, KubeletClientUser quoted
	ReaderGroup, OperatorGroup, ViewerGroup                quoted
	DNSImage, DNSAddress, DNSDomain                        quoted
	// SeveralNodes is true if there is certain to be more than one node, whatever the workers do.
	SeveralNodes bool
	MaxRecord    int
}

func manifests(c *spec.Cluster, controlPlanes int) ([]plan.Manifest, error) {
	templates, err := template.ParseFS(manifestFiles, "assets/*.yaml")
	if err != nil {
		return nil, fmt.Errorf("reading the built-in manifests: %w", err)
	}
	release, _ := profiles.Kubernetes(c.Kubernetes.Version.Minor)
	values := manifestValues{
		NodeGroup: pki.NodeGroup, AdminGroup: quoted(c.Kubernetes.AdminGroup), ApproverUser: plan.ApproverUser, KubeletClientUser: kubeletClientUser,
		DNSImage: quoted(release.CoreDNSImage()), DNSAddress: quoted(dnsAddress(c).String()), DNSDomain: quoted(c.Network.DNSDomain),
		ReaderGroup: pki.ReaderGroup, OperatorGroup: pki.OperatorGroup, ViewerGroup: pki.ViewerGroup,
		SeveralNodes: controlPlanes > 1, MaxRecord: maxRecord,
	}
	list := []plan.Manifest{
		{Name: "rbac", Essential: true},
		{Name: "guards", Essential: true},
		{Name: "admins"},
		{Name: "coredns", Yields: []string{".data.Corefile", ".spec.replicas"}},
	}
	for i, m := range list {
		var text strings.Builder
		if err := templates.ExecuteTemplate(&text, m.Name+".yaml", values); err != nil {
			return nil, fmt.Errorf("writing the manifest %s: %w", m.Name, err)
		}
		list[i].Name, list[i].Content = "rekindle:"+m.Name, text.String()
	}
	for _, m := range c.Manifests {
		list = append(list, plan.Manifest{Name: m.Name, Content: string(m.Content)})
	}
	return list, nil
}
