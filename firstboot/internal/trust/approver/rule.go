// Package approver decides the CSRs of nodes, and gives their Nodes the declared labels and taints.
// It runs on every control-plane node, and each takes a share. They need no leader, since the API lets only one verdict in.
package approver

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// How Kubernetes names kubelets.
const (
	KubeletPrefix = "system:node:"
	KubeletGroup  = "system:nodes"
)

const credentialKey = "authentication.kubernetes.io/credential-id"

// Denial is why a CSR is refused.
type Denial struct{ Reason, Message string }

func (d *Denial) Error() string { return d.Message }

func deny(reason string, message ...string) error {
	return &Denial{Reason: reason, Message: strings.Join(message, " ")}
}

// request is a CSR for one of the two kubelet signers.
type request struct {
	*x509.CertificateRequest
	user    string
	serving bool
	usages  []certificatesv1.KeyUsage
	// node is the name that it asks for.
	node string
	// enrolling is true if an identity filed it, rather than a kubelet.
	enrolling bool
	// again is true if the machine says that it is enrolled already.
	again bool
	// record is what it carries; credential is the digest of the certificate that filed it.
	record     plan.Signed[plan.Record]
	credential string
	// clone is who it says it is, if the record is a pool's.
	clone plan.Clone
}

// ours leaves other signers' CSRs alone.
func ours(csr *kube.CSR) bool {
	return csr.Spec.SignerName == certificatesv1.KubeAPIServerClientKubeletSignerName || csr.Spec.SignerName == certificatesv1.KubeletServingSignerName
}

func parse(csr *kube.CSR) (request, error) {
	block, _ := pem.Decode(csr.Spec.Request)
	if block == nil {
		return request{}, deny("Malformed", "the request is not PEM")
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err == nil {
		err = parsed.CheckSignature()
	}
	if err != nil {
		return request{}, deny("Malformed", "the request cannot be read:", err.Error())
	}
	r := request{
		CertificateRequest: parsed, user: csr.Spec.Username, usages: csr.Spec.Usages,
		serving: csr.Spec.SignerName == certificatesv1.KubeletServingSignerName,
		node:    strings.TrimPrefix(parsed.Subject.CommonName, KubeletPrefix),
		clone:   cloneOf(csr), again: csr.Annotations[plan.AgainAnnotation] != "",
	}
	_, r.enrolling = pki.ParseUser(r.user)
	_ = json.Unmarshal([]byte(csr.Annotations[plan.RecordAnnotation]), &r.record) // judge denies one that is missing
	for _, id := range csr.Spec.Extra[credentialKey] {
		r.credential = strings.TrimPrefix(id, "X509SHA256=")
	}
	return r, nil
}

// KeyDigest is how a vouch names a public key in PKIX form, or a certificate.
func KeyDigest(der []byte) string {
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:])
}

// facts are what the cluster knows that bears on a request.
type facts struct {
	trust *pki.Trust
	// stored is the entry of the name that is asked for, if it has one.
	stored  *store.Entry
	removed func(pki.Identity) bool
	// cloudNames are the addresses and names that a cloud controller gave the Node.
	cloudNames []string
	// declared are the names and addresses of declared nodes and of the API.
	declared []string
}

// grant is a request that may be approved once its node vouches for it.
type grant struct {
	record  plan.Record
	vouch   nodeapi.VouchQuery
	subject pki.Subject
	// stored is the entry that the request was judged against.
	stored *store.Entry
}

// judge is the approval rule, up to the call-back.
func judge(r request, f facts) (grant, error) {
	var record plan.Record
	var err error
	var vouch nodeapi.VouchQuery
	switch {
	case r.enrolling:
		vouch.Key = KeyDigest(r.RawSubjectPublicKeyInfo)
		if record, err = r.record.Open(f.trust); err != nil {
			return grant{}, deny("BadRecord", "the node's record is missing, or is not signed by this cluster's root key")
		}
		record = record.Resolve(r.clone)
	case r.user != KubeletPrefix+r.node:
		return grant{}, deny("WrongRequester", r.user, "may not ask for the certificate of", r.Subject.CommonName)
	case f.stored == nil:
		return grant{}, deny("NotEnrolled", r.node, "has not enrolled in this cluster, or was removed")
	default:
		record, vouch.Credential = f.stored.Record, r.credential
	}

	switch {
	case r.enrolling && r.user != record.User():
		return grant{}, deny("WrongRequester", r.user, "shows the record of", record.User())
	case f.removed(record.Owner()):
		return grant{}, deny("Removed", record.Owner().Name, "was removed from the cluster; reimage it from a new config")
	case r.Subject.CommonName != KubeletPrefix+record.Name:
		return grant{}, deny("WrongName", r.user, "may ask for the name", record.Name, "only, not for", r.node)
	case f.stored != nil && f.stored.Record.Owner().Name == record.Owner().Name && f.stored.Record.Generation > record.Generation:
		return grant{}, deny("Superseded", record.Name, "has enrolled under a newer identity")
	case !slices.Equal(r.Subject.Organization, []string{KubeletGroup}):
		return grant{}, deny("WrongGroup", "a kubelet's certificate is for the group", KubeletGroup, "only")
	case r.enrolling && r.serving:
		return grant{}, deny("WrongRequester", "only the kubelet itself may ask for a serving certificate")
	case !usagesFit(r):
		return grant{}, deny("WrongUsage", fmt.Sprintf("the usages %v are not those of a kubelet's certificate", r.usages))
	}
	if r.enrolling && record.Pool != nil {
		if err := judgeClone(record, f); err != nil {
			return grant{}, err
		}
	}
	subject, err := subjectFor(r, record, f.cloudNames)
	return grant{record: record, vouch: vouch, subject: subject, stored: f.stored}, err
}

func usagesFit(r request) bool {
	purpose := certificatesv1.UsageClientAuth
	if r.serving {
		purpose = certificatesv1.UsageServerAuth
	}
	allowed := []certificatesv1.KeyUsage{purpose, certificatesv1.UsageDigitalSignature, certificatesv1.UsageKeyEncipherment}
	return slices.Contains(r.usages, purpose) && !slices.ContainsFunc(r.usages, func(u certificatesv1.KeyUsage) bool { return !slices.Contains(allowed, u) })
}

// subjectFor allows a serving certificate the recorded name and addresses, and a client's none.
func subjectFor(r request, record plan.Record, cloudNames []string) (pki.Subject, error) {
	subject := pki.Subject{
		CommonName: r.Subject.CommonName, Organizations: []string{KubeletGroup},
		DNSNames: r.DNSNames, Server: r.serving, Client: !r.serving,
	}
	var allowed []string
	if r.serving {
		allowed = append(slices.Clone(cloudNames), record.Name)
		for _, address := range record.Addresses {
			allowed = append(allowed, address.String())
		}
	}
	for _, name := range r.DNSNames {
		if !slices.Contains(allowed, name) {
			return subject, deny("ExtraName", "the name", name, "is not declared for", record.Name)
		}
	}
	for _, ip := range r.IPAddresses {
		address, _ := netip.AddrFromSlice(ip)
		if address = address.Unmap(); !slices.Contains(allowed, address.String()) {
			return subject, deny("ExtraAddress", "the address", address.String(), "is not declared for", record.Name)
		}
		subject.Addresses = append(subject.Addresses, address)
	}
	if len(r.EmailAddresses)+len(r.URIs) > 0 {
		return subject, deny("ExtraName", "a kubelet's certificate has no e-mail address and no URI")
	}
	return subject, nil
}

// judgeVouch is the rest of the rule: the node's current identity, at its recorded address, must
// own the request.
func judgeVouch(record plan.Record, vouch nodeapi.Vouch, from pki.Identity, err error) error {
	at := record.Peer().Address.String()
	wrong, isWrong := errors.AsType[*nodeapi.WrongNodeError](err)
	switch {
	case isWrong:
		return deny("NoVouch", "the machine at the declared address", at, "is", wrong.Got.Name, "and not", record.Name)
	case err != nil:
		return deny(reasonUnreachable, fmt.Sprintf("%s does not answer at its declared address %s, port %d: %v", record.Name, at, plan.NodeAPIPort, err))
	case from.User() != record.User():
		return deny("NoVouch", "the machine at the declared address", at, "has the identity", from.User(), "and not", record.User())
	case !vouch.Mine:
		return deny("NoVouch", "the machine at the declared address", at, "does not vouch for this request, so another machine filed it")
	}
	return nil
}

const reasonUnreachable = "Unreachable"
