package server

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestEveryRoleAgainstEveryRoute(t *testing.T) {
	secrets := must.Get(pki.NewSecrets("demo", time.Now()))
	root, informed := must.Get(secrets.Root()), true
	s := &Server{
		Plan:       &plan.Plan{Node: plan.Record{Identity: pki.Identity{Name: "cp-1", Generation: 1, Roles: []pki.Role{pki.ControlPlane, pki.Etcd}}}},
		Tombstones: peers.OpenTombstones(filepath.Join(t.TempDir(), "tombstones"), root.Trust), Informed: func() bool { return informed },
	}
	admitted := func(h pki.Holder) (paths []string) {
		cert := must.Get(must.Get(secrets.Credential(h)).Pair.TLS()).Leaf
		for _, r := range s.routes() {
			req := httptest.NewRequest(http.MethodGet, "/", nil)
			req.Pattern, req.TLS = string(r.route), &tls.ConnectionState{PeerCertificates: []*x509.Certificate{cert}}
			if _, err := s.admit(req, r.nodes, r.people, r.servedBy); err == nil {
				paths = append(paths, strings.Trim(req.Pattern[strings.Index(req.Pattern, "/v1/")+4:], "/"))
			}
		}
		return slices.Sorted(slices.Values(paths))
	}
	// The holder has the node's name, which must give it nothing.
	holder := func(role pki.Access, issued int) pki.Holder {
		return pki.Holder{Name: "cp-1", Role: role, Issued: issued, Expires: time.Now().Add(time.Hour)}
	}
	want := func(name string, h pki.Holder, paths string) {
		t.Helper()
		if got := admitted(h); !slices.Equal(got, slices.Sorted(strings.FieldsSeq(paths))) {
			t.Errorf("%s may call %q", name, got)
		}
	}
	const reads = "status logs examine etcd reach clones rollout kubernetes "
	want("a reader", holder(pki.ReaderAccess, 1), reads)
	want("a backup job", holder(pki.BackupAccess, 1), reads+"snapshot snapshots")
	want("an operator", holder(pki.OperatorAccess, 1), reads+"snapshot snapshots reboot reset updates patch patch-stop")
	want("a role that no credential has", holder(pki.FullAccess, 1), "")
	expired := holder(pki.OperatorAccess, 1)
	expired.Expires = time.Now().Add(-time.Second)
	want("one that has expired", expired, "")

	following, cancel := s.whileValid(t.Context(), caller{holder: holder(pki.ReaderAccess, 5)})
	defer cancel()
	id := holder(pki.ReaderAccess, 5).Identity()
	must.Do(s.Tombstones.Add(must.Get(plan.Sign(root, plan.Tombstone{Name: id.Name, Generation: id.Generation}))))
	want("one that was revoked", holder(pki.OperatorAccess, 5), "")
	want("a later one of that name", holder(pki.ReaderAccess, 6), reads)
	select {
	case <-following.Done():
	case <-time.After(time.Minute):
		t.Error("a call that was under way goes on")
	}
	informed = false
	want("on a node that was just reimaged, an operator", holder(pki.OperatorAccess, 6), "status")
}
