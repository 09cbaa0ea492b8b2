package localdata

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func TestWhatIsAtStake(t *testing.T) {
	c := fleettest.New(t, "cp-1", "w-1")
	k, node := c.Kubernetes, c.Machine("w-1").Node
	k.AddNode("w-1", corev1.ConditionTrue)
	k.AddPod("notebook", "")
	k.AddPod("cache", "ReplicaSet").Spec.Volumes = []corev1.Volume{
		{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "anywhere"}}},
	}
	k.AddVolume("safe", "w-1", "/data/db")
	k.AddVolume("beside", "w-1", "/database")
	k.AddVolume("another", "w-2", "/srv")
	k.AddVolume("unused", "w-1", "/srv").Spec.ClaimRef = nil
	k.AddVolume("anywhere", "w-2", "").Spec = corev1.PersistentVolumeSpec{
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data/../tmp"}},
		ClaimRef:               &corev1.ObjectReference{Namespace: "shop", Name: "anywhere"},
	}
	p := &plan.Plan{Format: plan.Format, Machine: plan.Machine{Disks: []plan.Disk{{Mount: "/data"}}}}
	p.Node.Addresses = append(p.Node.Addresses, node.Address)
	routes := http.NewServeMux()
	routes.HandleFunc(string(nodeapi.RouteCommittedPlan), func(w http.ResponseWriter, _ *http.Request) {
		must.Do(json.NewEncoder(w).Encode(nodeapi.SealedPlan{Sealed: must.Get(plan.Seal(c.Fleet.Root, p, 1, "digest"))}))
	})
	c.Machine("cp-1").Routes = routes

	for site, want := range map[*Site]struct{ lost, kept, refusal string }{
		{node, true, false}: {"", "safe beside anywhere", "delete shop/notebook, which no controller will bring back; save"},
		{node, false, true}: {"beside anywhere", "safe", "would destroy beside (shop/beside, at /database on w-1) and anywhere"},
		{node, true, true}:  {"beside anywhere", "safe", "bring back, and destroy beside"},
	} {
		found := must.Get(Find(t.Context(), c.Fleet, c.Machine("cp-1").Node, []Site{*site}))
		if names(found.Lost) != want.lost || names(found.Kept) != want.kept || !strings.Contains(fmt.Sprint(found.Refusal(false)), want.refusal) {
			t.Errorf("%+v: found %+v, and so %v", *site, found, found.Refusal(false))
		}
		if said := strings.Join(found.Sentences(), " "); strings.Contains(said, "emptyDir data of shop/cache") != site.Drained || found.Refusal(true) != nil {
			t.Errorf("%+v: it says %q, and with consent %v", *site, said, found.Refusal(true))
		}
	}
}

func names(volumes []Volume) string {
	var all []string
	for _, v := range volumes {
		all = append(all, v.Name)
	}
	return strings.Join(all, " ")
}
