package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

// format1 is a control plane's plan, cut down to what the migration reads.
func format1() *plan.Plan {
	p := sample()
	p.Format = 1
	p.Artifacts = []plan.Artifact{{
		Name: "kubelet", URL: "https://example.com/release/v1.34.3/bin/kubelet", Install: []plan.Install{{Path: "/opt/bin/kubelet"}},
	}}
	p.Files = []plan.File{
		{Path: "/etc/kubernetes/kubelet-config.yaml", Content: plan.Content("clusterDomain: k8s.example\nclientCAFile: /etc/ca.crt\n")},
		{Path: "/etc/ca.crt"},
		{Path: "/etc/containerd/config.toml", Content: plan.Content("password = 'a\\'\n  password = \"it's \\\"me\\\"\"\n")},
	}
	p.Units = []plan.Unit{
		{Name: plan.KubeletUnit, Content: "ExecStart=/opt/bin/kubelet --config=/etc/kubernetes/kubelet-config.yaml"},
		{Name: plan.APIServerUnit, Content: "Environment=PATH=/opt/bin\nExecStart=x --service-cluster-ip-range=10.96.0.0/12,fd00::/108 \\\n" +
			"  --encryption_provider_config=/etc/keys.yaml \\\n  \"--service-account-issuer=https://a/100%%\" \\\n  --service-account-issuer=b\n"},
	}
	return p
}

func reopened(p *plan.Plan) (*plan.Plan, error) {
	root := newRoot()
	_, opened, err := plan.Unseal(root.Trust, must.Get(plan.Seal(root, p, 1, "digest")))
	return opened, err
}

func TestAPlanOfFormat1GetsItsFields(t *testing.T) {
	p := must.Get(reopened(format1()))
	got := fmt.Sprintln(p.Format, p.Versions().Kubelet, p.Cluster.DNSDomain, p.Cluster.ServiceRanges, p.Passwords, p.Units[0].Reads, p.Units[1].Reads, p.APIServer)
	want := `2 1.34.3 k8s.example [10.96.0.0/12 fd00::/108] [a\ it's "me"] [/etc/ca.crt /etc/kubernetes/kubelet-config.yaml /opt/bin/kubelet] []` +
		" {/etc/keys.yaml [https://a/100% b] [] }\n"
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestWhatTheMigrationCannotFindIsAnError(t *testing.T) {
	for want, spoil := range map[string]func(*plan.Plan){
		"kubelet names no release": func(p *plan.Plan) { p.Artifacts[0].URL = "https://example.com/kubelet" },
		"no DNS domain":            func(p *plan.Plan) { p.Files = p.Files[1:] },
		"no range for Services":    func(p *plan.Plan) { p.Units[1].Content = "  --service-account-issuer=b" },
		"no issuer of tokens":      func(p *plan.Plan) { p.Units[1].Content = "" },
	} {
		p := format1()
		spoil(p)
		if _, err := reopened(p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
