// Package enrol gets the kubelet its first certificate through a CSR, and answers the approver's
// call-back.
package enrol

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
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/approver"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/certs"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

const (
	statePath = plan.StateDir + "/enrolment.json"
	// watchFor is how long one check waits for the verdict, before it says that it is waiting.
	watchFor = 3 * time.Second
	// maxRetry is the longest pause after a denial. Each try leaves a CSR behind for an hour.
	maxRetry = 20 * time.Second
)

// enrolment is what the kubelet's certificate was asked for with. If any of it changes, the cluster
// may not have the node's record, so the node enrols again.
type enrolment struct {
	Cluster string `json:"cluster"`
	Record  string `json:"record"`
	// Clone is a clone's name and addresses, which its pool's record does not have.
	Clone string `json:"clone,omitempty"`
}

// Enroller enrols one node.
type Enroller struct {
	// Root is the folder that the node's files are below, and Server is the API's URL.
	Root, Server string
	Plan         *plan.Plan
	// Identity is the node's certificate and key.
	Identity []byte
	// Restart restarts whatever runs with the kubelet's old certificate.
	Restart func(context.Context) error

	// reissue is true from Reissue until the kubelet has a new certificate.
	reissue atomic.Bool

	mu  sync.Mutex
	key *ecdsa.PrivateKey

	api     *kube.Client
	filed   string
	denial  error
	retry   time.Duration
	retryAt time.Time
}

func (e *Enroller) path(name string) string { return filepath.Join(e.Root, name) }

// Forget makes the node enrol again.
func Forget() error { return os.RemoveAll(statePath) }

// Reissue gets the kubelet another certificate. Unlike Forget, it brings back no taint that was lifted.
func (e *Enroller) Reissue() { e.reissue.Store(true) }

// Enrolled reports whether the kubelet has a certificate that works in the cluster.
func (e *Enroller) Enrolled(cluster string) bool {
	have, _ := durable.Load[enrolment](e.path(statePath)) // if unreadable, enrol again
	cert, err := certs.Load(e.path(plan.KubeletCertPath))
	if err != nil || have != e.enrolment(cluster) || e.reissue.Load() {
		return false
	}
	trusted, _ := certs.IssuedBy(cert.Leaf, e.Plan, plan.KubernetesCA)
	return trusted && validAt(cert.Leaf, time.Now()) == nil
}

// validAt also catches a certificate from a control plane whose clock was ahead, and was set back since.
func validAt(cert *x509.Certificate, now time.Time) error {
	if now.Before(cert.NotBefore) || now.After(cert.NotAfter) {
		return fmt.Errorf("it is valid from %s to %s, and this machine's clock says %s",
			cert.NotBefore.Format(time.RFC3339), cert.NotAfter.Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	}
	return nil
}

func (e *Enroller) enrolment(cluster string) enrolment {
	return enrolment{Cluster: cluster, Record: approver.RecordID(e.Plan.SignedRecord), Clone: e.clone()}
}

// clone returns what a clone says of itself, in JSON, and nothing for a declared node.
func (e *Enroller) clone() string {
	if e.Plan.Node.Pool == nil {
		return ""
	}
	text, _ := json.Marshal(e.Plan.Node.Clone()) // a name and addresses always encode
	return string(text)
}

// Ensure takes the next step, and returns nil once the node is enrolled in the cluster.
func (e *Enroller) Ensure(ctx context.Context, cluster string) error {
	if e.Enrolled(cluster) {
		return nil
	}
	if time.Now().Before(e.retryAt) {
		return e.denial
	}
	csr, err := e.current(ctx, cluster)
	if err != nil {
		return steps.Wait("the API to take its CSR", err, "")
	}
	switch verdict, decided := kube.Verdict(csr); {
	case len(csr.Status.Certificate) > 0:
		return e.install(ctx, cluster, csr)
	case decided && verdict.Type != certificatesv1.CertificateApproved:
		e.retry = min(2*e.retry+time.Second, maxRetry)
		e.filed, e.retryAt = "", time.Now().Add(e.retry)
		e.denial = steps.Wait("a certificate", fmt.Errorf("its CSR was denied (%s): %s", verdict.Reason, verdict.Message), "it asks again by itself once the cause is gone")
		return e.denial
	case decided:
		return steps.Wait("its approved CSR "+csr.Name+" to be signed", nil, "if this lasts, check the controller manager")
	case e.denial != nil:
		return e.denial
	}
	return steps.Wait("its CSR "+csr.Name+" to be approved", nil, "if this lasts, check that firstboot runs on a control-plane node")
}

// current returns the node's CSR, filing one if there is none, after a short wait for the verdict.
func (e *Enroller) current(ctx context.Context, cluster string) (csr *kube.CSR, err error) {
	if e.api == nil {
		if e.api, err = kube.FromPEM(e.Server, e.Identity); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, kube.CallTimeout)
	defer cancel()
	if e.filed == "" {
		csr, err = e.file(ctx, cluster)
	} else if csr, err = e.api.CSRs.Get(ctx, e.filed, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		csr, err = e.file(ctx, cluster)
	}
	if err != nil {
		return nil, err
	}
	e.filed = csr.Name
	if settled(csr) {
		return csr, nil
	}
	ctx, cancel = context.WithTimeout(ctx, watchFor)
	defer cancel()
	events, err := e.api.CSRs.Watch(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("metadata.name", csr.Name).String(), ResourceVersion: csr.ResourceVersion,
	})
	if err != nil {
		return nil, err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		if update, ok := event.Object.(*kube.CSR); ok {
			if csr = update; settled(csr) {
				break
			}
		}
	}
	return csr, nil
}

func settled(csr *kube.CSR) bool {
	verdict, decided := kube.Verdict(csr)
	return len(csr.Status.Certificate) > 0 || (decided && verdict.Type != certificatesv1.CertificateApproved)
}

// pendingKey is kept across tries, so that a CSR whose filing seemed to fail is still vouched for.
func (e *Enroller) pendingKey() (key *ecdsa.PrivateKey, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.key == nil {
		e.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
	return e.key, err
}

func (e *Enroller) file(ctx context.Context, cluster string) (*kube.CSR, error) {
	key, err := e.pendingKey()
	if err != nil {
		return nil, err
	}
	name := e.Plan.Node.Name
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		Subject: pkix.Name{CommonName: approver.KubeletPrefix + name, Organization: []string{approver.KubeletGroup}},
	}, key)
	if err != nil {
		return nil, err
	}
	record, err := json.Marshal(e.Plan.SignedRecord)
	if err != nil {
		return nil, err
	}
	annotations := map[string]string{plan.RecordAnnotation: string(record)}
	if clone := e.clone(); clone != "" {
		annotations[plan.CloneAnnotation] = clone
	}
	if have, _ := durable.Load[enrolment](e.path(statePath)); have.Cluster == cluster { // if unreadable, it enrols anew
		annotations[plan.AgainAnnotation] = "true"
	}
	return e.api.CSRs.Create(ctx, &kube.CSR{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "rekindle-" + name + "-", Annotations: annotations},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request}),
			SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}, metav1.CreateOptions{})
}

// install stores the certificate as the kubelet's own rotation does: a dated file and a link.
func (e *Enroller) install(ctx context.Context, cluster string, csr *kube.CSR) error {
	key, err := e.pendingKey()
	if err != nil {
		return err
	}
	keyPEM, err := pki.EncodeKey(key)
	if err != nil {
		return err
	}
	pair := pki.KeyPair{Cert: string(csr.Status.Certificate), Key: keyPEM}
	cert, err := pair.TLS()
	if err == nil {
		err = validAt(cert.Leaf, time.Now())
	}
	if err != nil {
		e.filed, e.retryAt, e.denial = "", time.Now().Add(maxRetry), steps.Wait("a usable certificate", err, "compare the clocks")
		return e.denial
	}
	path := filepath.Join(e.path(plan.KubeletCertDir), "kubelet-client-"+time.Now().Format("2006-01-02-15-04-05")+".pem")
	if err := durable.Write(path, 0o600, pair.PEM()); err != nil {
		return err
	}
	if err := durable.Symlink(path, e.path(plan.KubeletCertPath)); err != nil {
		return err
	}
	// The kubelet would keep a serving certificate that is not valid yet, or that an earlier CA has issued.
	if old, err := certs.Load(e.path(plan.KubeletServingCertPath)); err == nil {
		if _, signer := certs.IssuedBy(old.Leaf, e.Plan, plan.KubernetesCA); !signer || validAt(old.Leaf, time.Now()) != nil {
			if err := os.Remove(e.path(plan.KubeletServingCertPath)); err != nil {
				return err
			}
		}
	}
	if err := e.Restart(ctx); err != nil {
		return err
	}
	if err := durable.Save(e.path(statePath), e.enrolment(cluster)); err != nil {
		return err
	}
	e.reissue.Store(false)
	e.api.Close()
	e.filed, e.denial, e.retry = "", nil, 0
	e.mu.Lock()
	defer e.mu.Unlock()
	e.key = nil
	return nil
}

// Vouch says whether a key or a credential is this machine's.
func (e *Enroller) Vouch(query nodeapi.VouchQuery) nodeapi.Vouch {
	e.mu.Lock()
	key := e.key
	e.mu.Unlock()
	if key != nil {
		if der, err := x509.MarshalPKIXPublicKey(key.Public()); err == nil && approver.KeyDigest(der) == query.Key {
			return nodeapi.Vouch{Mine: true}
		}
	}
	// Older certificates count too: the kubelet's connection may date from before a rotation.
	paths, _ := filepath.Glob(filepath.Join(e.path(plan.KubeletCertDir), "kubelet-client-*.pem"))
	for _, path := range paths {
		cert, err := certs.Load(path)
		if err == nil && (approver.KeyDigest(cert.Leaf.Raw) == query.Credential || approver.KeyDigest(cert.Leaf.RawSubjectPublicKeyInfo) == query.Key) {
			return nodeapi.Vouch{Mine: true}
		}
	}
	return nodeapi.Vouch{}
}
