package approver

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

const cloneName = "burst-525400000001"

var burst = plan.Record{
	Identity: pki.Identity{Name: "burst", Generation: 2, Roles: []pki.Role{pki.Worker}},
	Pool: &plan.Pool{Name: "burst", Ranges: []netip.Prefix{
		netip.MustParsePrefix("192.0.2.128/25"), netip.MustParsePrefix("198.51.100.0/24"), netip.MustParsePrefix("2001:db8::/64"),
	}},
}

func cloneAt(name string, addresses ...string) plan.Clone {
	clone := plan.Clone{Name: name}
	for _, text := range addresses {
		clone.Addresses = append(clone.Addresses, netip.MustParseAddr(text))
	}
	return clone
}

func TestJudgeClone(t *testing.T) {
	root := must.Get(must.Get(pki.NewSecrets("demo", time.Now())).Root())
	key := must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	good := cloneAt(cloneName, "192.0.2.131", "2001:db8::1")
	newer := burst
	newer.Generation++
	for name, row := range map[string]struct {
		clone  plan.Clone
		facts  facts
		denied string
	}{
		"in the first range":          {clone: good},
		"in another":                  {clone: cloneAt(cloneName, "198.51.100.7", "2001:db8::1")},
		"once more":                   {clone: good, facts: facts{stored: &store.Entry{Record: burst.Resolve(good)}}},
		"outside":                     {clone: cloneAt(cloneName, "192.0.2.127", "2001:db8::1"), denied: "OutOfRange"},
		"outside in one family":       {clone: cloneAt(cloneName, "192.0.2.131", "2001:db8:1::1"), denied: "OutOfRange"},
		"without a lease in one":      {clone: cloneAt(cloneName, "192.0.2.131", "::"), denied: "OutOfRange"},
		"with two of one family":      {clone: cloneAt(cloneName, "192.0.2.131", "192.0.2.132"), denied: "OutOfRange"},
		"with no address":             {clone: cloneAt(cloneName), denied: "OutOfRange"},
		"with no name":                {denied: "WrongName"},
		"as a control plane":          {clone: plan.Clone{Name: "cp-1", Addresses: good.Addresses}, denied: "WrongName"},
		"as another pool's":           {clone: plan.Clone{Name: "other-525400000001", Addresses: good.Addresses}, denied: "WrongName"},
		"as a node in the plan":       {clone: good, facts: facts{declared: []string{cloneName}}, denied: reasonNameTaken},
		"as a node that has enrolled": {clone: good, facts: facts{stored: &store.Entry{Record: plan.Record{Identity: pki.Identity{Name: cloneName}}}}, denied: reasonNameTaken},
		"at a node's address":         {clone: good, facts: facts{declared: []string{"2001:db8::1"}}, denied: "AddressTaken"},
		"from an older config":        {clone: good, facts: facts{stored: &store.Entry{Record: newer.Resolve(good)}}, denied: "Superseded"},
		"of a removed pool":           {clone: good, facts: facts{removed: plan.Tombstone{Name: "burst", Generation: 2}.Covers}, denied: "Removed"},
	} {
		if row.facts.trust = root.Trust; row.facts.removed == nil {
			row.facts.removed = func(pki.Identity) bool { return false }
		}
		csr := cloneCSR(row.clone)
		csr.Annotations[plan.RecordAnnotation] = string(must.Get(json.Marshal(must.Get(plan.Sign(root, burst)))))
		request := &x509.CertificateRequest{Subject: pkix.Name{CommonName: KubeletPrefix + row.clone.Name, Organization: []string{KubeletGroup}}}
		csr.Spec.Request = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: must.Get(x509.CreateCertificateRequest(rand.Reader, request, key))})
		granted, err := judge(must.Get(parse(csr)), row.facts)
		if got := reasonOf(err); got != row.denied || err == nil && !granted.record.Clone().Equal(row.clone) {
			t.Errorf("%s: granted %v, denied for %q (%v); want %q", name, granted.record.Clone(), got, err, row.denied)
		}
	}
}

func cloneCSR(clone plan.Clone) *kube.CSR {
	return &kube.CSR{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{plan.CloneAnnotation: string(must.Get(json.Marshal(clone)))}},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Username: burst.User(), SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth},
		},
	}
}

func TestANameMovesOnlyFromAHolderThatIsGone(t *testing.T) {
	holder := burst.Resolve(cloneAt(cloneName, "192.0.2.131"))
	for name, row := range map[string]struct {
		err    error
		mine   bool
		denied string
	}{
		"it answers":                     {denied: reasonNameTaken},
		"it is too busy to":              {err: fmt.Errorf("reading: %w", context.DeadlineExceeded), denied: reasonNameTaken},
		"it refuses the call":            {err: &nodeapi.Error{Code: nodeapi.CodeNotYet}, denied: reasonNameTaken},
		"it is the machine that asks":    {mine: true},
		"it is off":                      {err: &net.OpError{Op: "dial", Err: context.DeadlineExceeded}},
		"something else has its address": {err: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}},
		"another clone has":              {err: &nodeapi.WrongNodeError{}},
	} {
		if got := reasonOf(judgeHolder(holder, isThere(row.err), nodeapi.Vouch{Mine: row.mine})); got != row.denied {
			t.Errorf("%s: denied for %q, want %q", name, got, row.denied)
		}
	}
}

func TestOnlyStandingDenialsAreListed(t *testing.T) {
	now := time.Now()
	decided := func(mac, address string, age time.Duration, reason string) *kube.CSR {
		csr := cloneCSR(cloneAt("burst-5254000000"+mac, address))
		csr.CreationTimestamp.Time = now.Add(-age)
		verdict := certificatesv1.CertificateDenied
		if reason == "" {
			verdict = certificatesv1.CertificateApproved
		}
		csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: verdict, Status: corev1.ConditionTrue, Reason: reason}}
		return csr
	}
	var got []string
	for _, clone := range denied([]*kube.CSR{
		decided("01", "192.0.2.9", time.Second, "latest"), decided("01", "192.0.2.9", 9*time.Second, "earlier"),
		decided("02", "192.0.2.132", time.Second, ""), decided("02", "192.0.2.8", 9*time.Second, "mended"),
		decided("03", "192.0.2.133", 9*time.Second, ""), decided("03", "192.0.2.134", time.Second, "twin"),
		decided("04", "192.0.2.7", 2*deniedFor, "old"), decided("zz", "192.0.2.6", time.Second, "no clone's name"),
	}, now) {
		got = append(got, clone.Reason)
	}
	if want := []string{"latest", "twin"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
