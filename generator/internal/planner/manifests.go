package planner

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"strings"
	"text/template"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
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
	MaxRecord                                              int
	DNS                                                    dnsValues
	Enforcer                                               enforcerValues
	// Target is set for the manifest of one target.
	Target target
}

// builtIn is a manifest of Rekindle's own. Its template has its name, unless that is given.
type builtIn struct {
	plan.Manifest
	template string
	target   target
}

func manifests(c *spec.Cluster, controlPlanes int) ([]plan.Manifest, error) {
	templates, err := template.ParseFS(manifestFiles, "assets/*.yaml")
	if err != nil {
		return nil, fmt.Errorf("reading the built-in manifests: %w", err)
	}
	values := manifestValues{
		NodeGroup: pki.NodeGroup, AdminGroup: quoted(c.Kubernetes.AdminGroup), ApproverUser: plan.ApproverUser, KubeletClientUser: kubeletClientUser,
		ReaderGroup: pki.ReaderGroup, OperatorGroup: pki.OperatorGroup, ViewerGroup: pki.ViewerGroup,
		MaxRecord: maxRecord, DNS: newDNSValues(c, controlPlanes), Enforcer: newEnforcerValues(c),
	}
	own := []builtIn{
		{Manifest: plan.Manifest{Name: "rbac", Essential: true}},
		{Manifest: plan.Manifest{Name: "guards", Essential: true}},
		{Manifest: plan.Manifest{Name: "admins"}},
		{Manifest: plan.Manifest{Name: "coredns", Yields: dnsYields(c.Kubernetes.CoreDNS), Removes: !c.Kubernetes.CoreDNS.Enabled}},
		{Manifest: plan.Manifest{Name: "network-policy", Removes: !c.Network.Policy}},
	}
	for _, t := range targets(c) {
		own = append(own, builtIn{plan.Manifest{Name: "metrics-" + t.Name, Removes: !t.served}, "target", t})
	}
	var list []plan.Manifest
	for _, m := range own {
		var text strings.Builder
		values.Target = m.target
		err := templates.ExecuteTemplate(&text, cmp.Or(m.template, m.Name)+".yaml", values)
		if m.Content = text.String(); err == nil && m.Removes {
			m.Content, err = namesOnly(m.Content)
		}
		if err != nil {
			return nil, fmt.Errorf("writing the manifest %s: %w", m.Name, err)
		}
		m.Name = "rekindle:" + m.Name
		list = append(list, m.Manifest)
	}
	for _, m := range c.Manifests {
		list = append(list, plan.Manifest{Name: m.Name, Content: string(m.Content)})
	}
	return list, nil
}

// namesOnly keeps of each object what it takes to find it, so that an add-on which is off costs a config little.
func namesOnly(manifest string) (string, error) {
	objects, err := plan.ReadObjects(manifest)
	if err != nil {
		return "", err
	}
	documents := make([]string, len(objects))
	for i, o := range objects {
		text, _ := json.Marshal(metav1.PartialObjectMetadata{ // names always encode
			TypeMeta: o.TypeMeta, ObjectMeta: metav1.ObjectMeta{Name: o.Metadata.Name, Namespace: o.Metadata.Namespace},
		})
		documents[i] = string(text)
	}
	return strings.Join(documents, "\n---\n"), nil
}
