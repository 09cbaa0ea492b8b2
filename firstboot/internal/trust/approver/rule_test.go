package approver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net"
	"net/netip"
	"reflect"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

var worker = plan.Record{
	Identity:  pki.Identity{Name: "w-1", Generation: 2, Roles: []pki.Role{pki.Worker}},
	Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.21")},
}

// filing is a CSR and what the cluster knows, before a row spoils it.
type filing struct {
	request x509.CertificateRequest
	csr     kube.CSR
	record  plan.Signed[plan.Record]
	facts   facts
}

func (f *filing) renewal() {
	f.csr.Spec.Username, f.record, f.facts.stored = "system:node:w-1", plan.Signed[plan.Record]{}, &store.Entry{Record: worker}
	f.csr.Spec.Extra = map[string]certificatesv1.ExtraValue{credentialKey: {"X509SHA256=abc"}}
}

func (f *filing) serving() {
	f.renewal()
	f.csr.Spec.SignerName, f.csr.Spec.Usages = certificatesv1.KubeletServingSignerName, []certificatesv1.KeyUsage{certificatesv1.UsageServerAuth}
	f.request.DNSNames, f.request.IPAddresses = []string{"w-1"}, []net.IP{net.ParseIP("192.0.2.21")}
}

func reasonOf(err error) string {
	if denial, ok := errors.AsType[*Denial](err); ok {
		return denial.Reason
	} else if err != nil {
		return err.Error()
	}
	return ""
}

func TestJudge(t *testing.T) {
	root := must.Get(must.Get(pki.NewSecrets("demo", time.Now())).Root())
	foreign := must.Get(must.Get(pki.NewSecrets("demo", time.Now())).Root())
	key := must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	for _, row := range []struct {
		name, denied string
		change       func(*filing)
	}{
		{"an enrolment", "", func(*filing) {}},
		{"a renewal", "", (*filing).renewal},
		{"a serving certificate", "", (*filing).serving},
		{"an address that the cloud gave", "", func(f *filing) {
			f.serving()
			f.request.IPAddresses, f.facts.cloudNames = []net.IP{net.ParseIP("203.0.113.5")}, []string{"203.0.113.5"}
		}},
		{"no record", "BadRecord", func(f *filing) { f.record = plan.Signed[plan.Record]{} }},
		{"another cluster's record", "BadRecord", func(f *filing) { f.record = must.Get(plan.Sign(foreign, worker)) }},
		{"another node's record", "WrongRequester", func(f *filing) { f.csr.Spec.Username = "rekindle:node:w-2:2" }},
		{"another generation's record", "WrongRequester", func(f *filing) { f.csr.Spec.Username = "rekindle:node:w-1:1" }},
		{"another name", "WrongName", func(f *filing) { f.request.Subject.CommonName = "system:node:cp-1" }},
		{"the bare name", "WrongName", func(f *filing) { f.request.Subject.CommonName = "w-1" }},
		{"a second group", "WrongGroup", func(f *filing) { f.request.Subject.Organization = []string{KubeletGroup, "system:masters"} }},
		{"a tombstone", "Removed", func(f *filing) { f.facts.removed = func(pki.Identity) bool { return true } }},
		{"a newer generation has enrolled", "Superseded", func(f *filing) {
			f.facts.stored = &store.Entry{Record: plan.Record{Identity: pki.Identity{Name: "w-1", Generation: 3}}}
		}},
		{"a client certificate that serves", "WrongUsage", func(f *filing) { f.csr.Spec.Usages = append(f.csr.Spec.Usages, certificatesv1.UsageServerAuth) }},
		{"a client certificate with a name", "ExtraName", func(f *filing) { f.request.DNSNames = []string{"w-1"} }},
		{"an identity asks to serve", "WrongRequester", func(f *filing) { f.csr.Spec.SignerName = certificatesv1.KubeletServingSignerName }},
		{"another kubelet renews", "WrongRequester", func(f *filing) { f.renewal(); f.csr.Spec.Username = "system:node:w-2" }},
		{"a renewal without an entry", "NotEnrolled", func(f *filing) { f.renewal(); f.facts.stored = nil }},
		{"an extra name", "ExtraName", func(f *filing) { f.serving(); f.request.DNSNames = []string{"w-1", "kubernetes"} }},
		{"an extra address", "ExtraAddress", func(f *filing) { f.serving(); f.request.IPAddresses = []net.IP{net.ParseIP("192.0.2.11")} }},
	} {
		t.Run(row.name, func(t *testing.T) {
			f := filing{
				request: x509.CertificateRequest{Subject: pkix.Name{CommonName: "system:node:w-1", Organization: []string{KubeletGroup}}},
				csr: kube.CSR{Spec: certificatesv1.CertificateSigningRequestSpec{
					Username: worker.User(), SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
					Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth},
				}},
				record: must.Get(plan.Sign(root, worker)),
				facts:  facts{trust: root.Trust, removed: func(pki.Identity) bool { return false }},
			}
			row.change(&f)
			f.csr.Spec.Request = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: must.Get(x509.CreateCertificateRequest(rand.Reader, &f.request, key))})
			f.csr.Annotations = map[string]string{plan.RecordAnnotation: string(must.Get(json.Marshal(f.record)))}
			granted, err := judge(must.Get(parse(&f.csr)), f.facts)
			if got := reasonOf(err); got != row.denied {
				t.Fatalf("denied for %q (%v), want %q", got, err, row.denied)
			}
			want := nodeapi.VouchQuery{Credential: "abc"}
			if !f.record.IsZero() {
				want = nodeapi.VouchQuery{Key: KeyDigest(must.Get(x509.MarshalPKIXPublicKey(key.Public())))}
			}
			if err == nil && granted.vouch != want {
				t.Errorf("the node is asked %+v, want %+v", granted.vouch, want)
			}
		})
	}
}

func TestJudgeVouch(t *testing.T) {
	mine := nodeapi.Vouch{Mine: true}
	for name, row := range map[string]struct {
		err    error
		denied string
	}{
		"it vouches":          {judgeVouch(worker, mine, worker.Identity, nil), ""},
		"it does not":         {judgeVouch(worker, nodeapi.Vouch{}, worker.Identity, nil), "NoVouch"},
		"an older generation": {judgeVouch(worker, mine, pki.Identity{Name: "w-1", Generation: 1}, nil), "NoVouch"},
		"another node":        {judgeVouch(worker, mine, pki.Identity{}, &nodeapi.WrongNodeError{}), "NoVouch"},
		"nobody":              {judgeVouch(worker, mine, pki.Identity{}, errors.New("timeout")), reasonUnreachable},
	} {
		if got := reasonOf(row.err); got != row.denied {
			t.Errorf("%s: denied for %q, want %q", name, got, row.denied)
		}
	}
}

func TestOnlyDeclaredLabelsAndTaintsAreTouched(t *testing.T) {
	root := must.Get(must.Get(pki.NewSecrets("demo", time.Now())).Root())
	foreign := must.Get(must.Get(pki.NewSecrets("demo", time.Now())).Root())
	entry := func(signer *pki.Root, name string, labels map[string]string, taint plan.Taint) store.Entry {
		record := plan.Record{Identity: pki.Identity{Name: name}, Labels: labels, Taints: []plan.Taint{taint}}
		return store.Entry{Record: record, Signed: must.Get(plan.Sign(signer, record))}
	}
	now := entry(root, "w-1", map[string]string{"kept": "2"}, plan.Taint{Key: "new", Value: "y", Effect: "NoExecute"})
	old, theirs := corev1.Taint{Key: "old", Effect: "NoSchedule"}, corev1.Taint{Key: "theirs", Effect: "NoSchedule"}
	for name, row := range map[string]struct {
		signer     *pki.Root
		of, labels string
		taints     []corev1.Taint
	}{
		"its earlier record":    {root, "w-1", `{"kept":"2","old":null}`, []corev1.Taint{theirs}},
		"a made-up record":      {foreign, "w-1", `{"kept":"2"}`, []corev1.Taint{old, theirs}},
		"another node's record": {root, "w-2", `{"kept":"2"}`, []corev1.Taint{old, theirs}},
	} {
		before := entry(row.signer, row.of, map[string]string{"old": "1", "kept": "1"}, plan.Taint{Key: "old", Effect: "NoSchedule"})
		node := &corev1.Node{}
		node.Annotations = map[string]string{declaredAnnotation: *patchFor(node, before, root.Trust).Metadata.Annotations[declaredAnnotation]}
		node.Labels = map[string]string{"old": "1", "kept": "changed", "theirs": "1"}
		node.Spec.Taints = []corev1.Taint{old, theirs, {Key: "new", Value: "x", Effect: "NoExecute"}}
		if !Declared(node, before.Signed) || Declared(node, now.Signed) {
			t.Errorf("%s: the note names the wrong record", name)
		}

		patch := patchFor(node, now, root.Trust)
		if got := string(must.Get(json.Marshal(patch.Metadata.Labels))); got != row.labels {
			t.Errorf("%s: labels: %s", name, got)
		}
		if !reflect.DeepEqual(patch.Spec.Taints, append(row.taints, corev1.Taint{Key: "new", Value: "y", Effect: "NoExecute"})) {
			t.Errorf("%s: taints: %v", name, patch.Spec.Taints)
		}
	}
}
