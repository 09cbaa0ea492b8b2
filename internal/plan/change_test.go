package plan_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

func controlPlane() *plan.Plan {
	program := func(name string, minor int) plan.Artifact {
		return plan.Artifact{Name: name, Version: plan.Version{Major: 1, Minor: minor}, URL: name, Install: []plan.Install{{Path: "/bin/" + name}}}
	}
	p := sample()
	p.Cluster = plan.Cluster{Name: "demo", DNSDomain: "cluster.local", ServiceRanges: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/12")}}
	p.Artifacts = []plan.Artifact{program("kube-apiserver", 36), program("kubelet", 36)}
	p.Files = []plan.File{
		{Path: "/etc/admission.yaml", Content: plan.Content("kubeConfigFile: /etc/webhook.conf")},
		{Path: "/etc/webhook.conf"}, {Path: "/etc/motd"}, {Path: "/etc/kubernetes/manifests/pod.yaml"},
	}
	p.Certificates = []plan.Certificate{{Path: "/pki/server.pem", Subject: pki.Subject{Server: true}}, {Path: "/pki/client.pem"}}
	p.Units = []plan.Unit{
		{Name: plan.APIServerUnit, Reads: []string{"/bin/kube-apiserver", "/etc/admission.yaml", "/pki"}},
		{Name: plan.KubeletUnit, Reads: []string{"/bin/kubelet", "/etc/kubernetes/manifests"}},
		{Name: plan.BalancerUnit}, {Name: plan.FirstbootUnit},
	}
	return p
}

func TestCompare(t *testing.T) {
	apiServer := []string{plan.APIServerUnit, plan.ControllerManagerUnit, plan.SchedulerUnit}
	kubelet := []string{plan.KubeletUnit}
	upgrade := func(a *plan.Artifact) { a.Version.Patch, a.URL = 1, a.URL+"-next" }
	add := func(path string) func(*plan.Plan) {
		return func(p *plan.Plan) { p.Files = append(p.Files, plan.File{Path: path}) }
	}
	for name, row := range map[string]struct {
		change func(*plan.Plan)
		want   plan.Change
	}{
		"nothing":                      {func(*plan.Plan) {}, plan.Change{}},
		"a file that nothing reads":    {func(p *plan.Plan) { p.Files[2].Content = plan.Content("hello") }, plan.Change{}},
		"a file that a file names":     {func(p *plan.Plan) { p.Files[1].Mode = 0o600 }, plan.Change{Restart: apiServer}},
		"such a file is dropped":       {func(p *plan.Plan) { p.Files = slices.Delete(p.Files, 1, 2) }, plan.Change{Restart: apiServer}},
		"a static pod":                 {func(p *plan.Plan) { p.Files[3].Content = plan.Content("new") }, plan.Change{}},
		"a serving certificate":        {func(p *plan.Plan) { p.Certificates[0].Subject.DNSNames = []string{"api"} }, plan.Change{}},
		"a client certificate":         {func(p *plan.Plan) { p.Certificates[1].Subject.CommonName = "other" }, plan.Change{Restart: apiServer}},
		"a unit's text":                {func(p *plan.Plan) { p.Units[1].Content = "new" }, plan.Change{Restart: kubelet}},
		"firstboot's own unit":         {func(p *plan.Plan) { p.Units[3].Content = "new" }, plan.Change{}},
		"a drop-in":                    {add("/etc/systemd/system/kubelet.service.d/x.conf"), plan.Change{Restart: kubelet}},
		"one for a unit of the image":  {add("/etc/systemd/system/sshd.service.d/x.conf"), plan.Change{Restart: []string{"sshd.service"}}},
		"a digest is pinned":           {func(p *plan.Plan) { p.Artifacts[1].SHA256 = "00" }, plan.Change{}},
		"the kubelet's release":        {func(p *plan.Plan) { upgrade(&p.Artifacts[1]) }, plan.Change{Restart: kubelet, Drain: true}},
		"the API server's":             {func(p *plan.Plan) { upgrade(&p.Artifacts[0]) }, plan.Change{Restart: apiServer, Snapshot: true}},
		"the record":                   {func(p *plan.Plan) { p.SignedRecord.Signature = "other" }, plan.Change{Restart: kubelet}},
		"the OS":                       {func(p *plan.Plan) { p.Machine.OS = "debian" }, plan.Change{Reimage: []string{"os"}}},
		"the identity":                 {func(p *plan.Plan) { p.Node.Generation++ }, plan.Change{Reimage: []string{"identity"}}},
		"the DNS domain":               {func(p *plan.Plan) { p.Cluster.DNSDomain = "other" }, plan.Change{Impossible: []string{"network.dnsDomain"}}},
		"the Services' range":          {func(p *plan.Plan) { p.Cluster.ServiceRanges[0] = netip.Prefix{} }, plan.Change{Impossible: []string{"network.services"}}},
		"a plan that does not know it": {func(p *plan.Plan) { p.Cluster.ServiceRanges = nil }, plan.Change{}},
	} {
		from, to := controlPlane(), controlPlane()
		row.change(to)
		from.ResolveReads()
		to.ResolveReads()
		if got := plan.Compare(from, to, false); fmt.Sprint(got) != fmt.Sprint(row.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, row.want)
		}
	}
	if got := plan.Compare(controlPlane(), controlPlane(), true).Restart; !slices.Equal(got, []string{plan.BalancerUnit}) {
		t.Errorf("a new firstboot restarts %v", got)
	}
}
