package trial

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

// choosePlan is a worker's, on a minor release of Kubernetes.
func choosePlan(serial, minor int, edits ...func(*plan.Plan)) *plan.Opened {
	p := &plan.Plan{
		Node:      plan.Record{Identity: pki.Identity{Name: "w-1", Generation: 1, Roles: []pki.Role{pki.Worker}}, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.21")}},
		Artifacts: []plan.Artifact{{Name: "kubelet", Version: plan.Version{Major: 1, Minor: minor}}},
	}
	for _, edit := range edits {
		edit(p)
	}
	return &plan.Opened{Ref: plan.Envelope{Serial: serial, Body: must.Get(p.Body())}.Ref(), Plan: p, Node: p.Node}
}

func chooseVersions(apiServer, kubelet, etcd int) (v plan.Versions) {
	v.Kubelet = plan.Version{Major: 1, Minor: kubelet}
	if apiServer > 0 {
		v.APIServer = plan.Version{Major: 1, Minor: apiServer}
	}
	if etcd > 0 {
		v.Etcd = plan.Version{Major: 3, Minor: etcd}
	}
	return v
}

func TestWhichPlanABlankNodeRuns(t *testing.T) {
	moved := func(p *plan.Plan) { p.Node.Addresses = []netip.Addr{netip.MustParseAddr("192.0.2.99")} }
	reborn := func(p *plan.Plan) { p.Node.Generation++ }
	tuned := func(p *plan.Plan) { p.Host.KeepSwap = true }
	renumbered := func(p *plan.Plan) { p.Cluster.PodRanges = []netip.Prefix{netip.MustParsePrefix("10.8.0.0/16")} }
	current, tooNew := choosePlan(5, 34), choosePlan(5, 34)
	tooNew.Plan = nil
	// Plan 6 was published, and rolled back.
	cluster := nodeapi.Committed{Seen: 6, Core: map[string]plan.Versions{"cp-1": chooseVersions(34, 34, 6)}}

	for name, row := range map[string]struct {
		embedded, committed *plan.Opened
		runsEmbedded        bool
		why                 string
	}{
		"a new node":                     {choosePlan(1, 34), nil, true, "had no plan"},
		"the current config":             {choosePlan(5, 34), current, true, "holds the plan that the cluster has committed"},
		"the first day's config":         {choosePlan(1, 33), current, false, "plan 1 in its config is older"},
		"a colleague's config":           {choosePlan(5, 34, tuned), current, false, "diverged"},
		"a config that was rolled back":  {choosePlan(6, 34, tuned), current, false, "has not passed a rollout"},
		"a config that was not applied":  {choosePlan(7, 34, tuned), current, true, "newer than any"},
		"one ahead of the API servers":   {choosePlan(7, 35), current, false, "outside the version skew"},
		"one with other pod ranges":      {choosePlan(7, 34, renumbered), current, false, "nothing can change: network.pods"},
		"a change that needed a reimage": {choosePlan(6, 34, moved), current, true, "only a reimage can change: address"},
		"the name's next identity":       {choosePlan(6, 34, reborn), current, true, "another identity"},
		"a plan of a later format":       {choosePlan(1, 33), tooNew, false, ""},
	} {
		want := row.committed
		if row.runsEmbedded {
			want = row.embedded
		}
		got, why, err := Choose(row.embedded, row.committed, cluster, nil)
		if got != want || !strings.Contains(why, row.why) || (why == "") != (row.why == "") {
			t.Errorf("%s: it runs %+v because %q, %v; want plan %d and %q", name, got, why, err, want.Ref.Serial, row.why)
		}
	}

	virtual := func(p *plan.Plan) { p.Machine.Platform = "qemu" }
	issuing := func(issuer string) func(*plan.Plan) {
		return func(p *plan.Plan) {
			p.Units, p.APIServer.Issuers = []plan.Unit{{Name: plan.APIServerUnit}}, []string{issuer}
		}
	}
	cluster.Stored = []string{choosePlan(1, 34, issuing("a")).Plan.StoredDigest()}
	if _, _, err := Choose(choosePlan(1, 34, issuing("a")), nil, cluster, nil); err != nil {
		t.Errorf("a new control plane like the others: %v", err)
	}
	for want, row := range map[string]struct{ embedded, committed *plan.Opened }{
		"(platform), and plan 1 in its config is older":    {choosePlan(1, 33, virtual), current},
		"plan 5 in its config is from a lock file":         {choosePlan(5, 34, virtual), current},
		"plan 6 in its config is outside the version skew": {choosePlan(6, 35, moved), current},
		"plan 7 in its config differs in what nothing can": {choosePlan(7, 34, moved, renumbered), current},
		"plan 7 in its config is unsafe: pods hold tokens": {choosePlan(7, 34, virtual, issuing("b")), choosePlan(5, 34, issuing("a"))},
		"has other encryption keys, issuers":               {choosePlan(1, 34, issuing("b")), nil},
		"a kubelet of 1.30.0 does not fit":                 {choosePlan(1, 30), nil},
		"plan 6 is outside the version skew":               {choosePlan(6, 30, reborn), current},
		"a kubelet of 1.30.0 is too far behind the 1.34.0": {choosePlan(1, 29), choosePlan(2, 30)},
	} {
		if got, _, err := Choose(row.embedded, row.committed, cluster, nil); got != nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("it runs %+v, %v; want it to wait with %q", got, err, want)
		}
	}
}

func TestWhichReleasesMayJoin(t *testing.T) {
	core := map[string]plan.Versions{"cp-1": chooseVersions(36, 36, 0), "etcd-1": chooseVersions(0, 36, 6), "off": chooseVersions(34, 34, 0)}
	for name, row := range map[string]struct {
		node plan.Versions
		fits bool
	}{
		"a kubelet three behind":    {chooseVersions(0, 33, 0), true},
		"a kubelet four behind":     {chooseVersions(0, 32, 0), false},
		"a kubelet ahead":           {chooseVersions(0, 37, 0), false},
		"an API server one ahead":   {chooseVersions(37, 37, 0), true},
		"an API server two ahead":   {chooseVersions(38, 38, 0), false},
		"an API server behind":      {chooseVersions(35, 35, 0), false},
		"an etcd member one ahead":  {chooseVersions(0, 36, 7), true},
		"an etcd member two ahead":  {chooseVersions(0, 36, 8), false},
		"an etcd member one behind": {chooseVersions(0, 36, 5), false},
	} {
		if err := plan.CheckJoin(core, row.node); (err == nil) != row.fits {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWhichAnswerCounts(t *testing.T) {
	onDisk := func(epoch int, revision int64) Reply {
		return Reply{Committed: nodeapi.Committed{SealedPlan: nodeapi.SealedPlan{Sealed: []byte("plan")}, Epoch: epoch, Revision: revision}}
	}
	withQuorum, knowsNone := Reply{Committed: nodeapi.Committed{Current: true, Revision: 1}}, Reply{Committed: nodeapi.Committed{Revision: 99}}
	off, blank, worker := Reply{Err: errors.New("off")}, Reply{Err: &nodeapi.Error{Code: nodeapi.CodeNotYet}}, Reply{Err: &nodeapi.Error{Code: nodeapi.CodeWrongRole}}

	for name, row := range map[string]struct {
		replies        []Reply
		found, current bool
		revision       int64
	}{
		"nobody knows":                       {[]Reply{off, blank}, false, false, 0},
		"quorum before any disk":             {[]Reply{onDisk(3, 50), withQuorum, onDisk(3, 60)}, true, true, 1},
		"the later copy":                     {[]Reply{onDisk(0, 50), onDisk(0, 60), off}, true, false, 60},
		"a recovery before a later copy":     {[]Reply{onDisk(0, 60), onDisk(1, 50)}, true, false, 50},
		"a plan before none":                 {[]Reply{knowsNone, onDisk(0, 5)}, true, false, 5},
		"a worker at a keeper's old address": {[]Reply{worker, off}, false, false, 0},
	} {
		if got, found := best(row.replies); found != row.found || got.Current != row.current || got.Revision != row.revision {
			t.Errorf("%s: got %+v, %t", name, got, found)
		}
	}
}
