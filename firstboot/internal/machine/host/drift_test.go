package host

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func TestWhatIsNotOfThePlanIsFound(t *testing.T) {
	const dropIns = "/etc/systemd/system/kubelet.service.d/"
	d := &Drift{Root: t.TempDir(), Plan: &plan.Plan{
		Cluster: plan.Cluster{BuiltinNetwork: true}, Units: []plan.Unit{{Name: plan.KubeletUnit}},
		Files:   []plan.File{{Path: dropIns + "declared.conf", Content: plan.Content("x")}},
		Machine: plan.Machine{Butane: []byte(`{"dropins": [{"name": "by-butane.conf"}]}`)},
	}}
	for _, path := range []string{
		dropIns + "declared.conf", dropIns + "by-butane.conf", dropIns + "notes.txt", "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf",
		plan.CNIConfPath, plan.CNIConfDir + "/10-flannel.conflist", plan.CNIConfDir + "/99-loopback.conf",
	} {
		must.Do(durable.Write(d.Root+path, 0o644, []byte("x")))
	}
	const want = "[] [/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf] [/etc/cni/net.d/10-flannel.conflist]"
	if got := fmt.Sprint(d.Edited(), d.DropIns(), d.NetworkConfigs()); got != want {
		t.Errorf("found %s", got)
	}
	edited := d.Root + dropIns + "declared.conf"
	must.Do(os.WriteFile(edited, []byte("y"), 0o644))
	must.Do(os.Chtimes(edited, time.Time{}, time.Now().Add(time.Second)))
	if got := d.Edited(); len(got) != 1 {
		t.Errorf("after an edit it found %q", got)
	}
}
