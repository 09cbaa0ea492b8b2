package workspace

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/rekindle-k8s/rekindle/pki"
)

// This file issues expiring administrator kubeconfigs from the secrets file, offline.

const longestTTL = 366 * 24 * time.Hour

// KubeconfigRequest says whom a kubeconfig is for.
type KubeconfigRequest struct {
	Cluster string
	Server  string // the API's URL
	User    string // the name in the audit log
	Group   string
	TTL     time.Duration
}

// Check reports a user or a lifetime that cannot be issued.
func (r KubeconfigRequest) Check() error {
	switch {
	case r.User == "" || len(r.User) > 64 || !utf8.ValidString(r.User) || strings.ContainsFunc(r.User, unicode.IsControl):
		return errors.New("the user's name must be 1 to 64 bytes of text on one line")
	case strings.HasPrefix(r.User, "system:") || strings.HasPrefix(r.User, "rekindle:"):
		return fmt.Errorf("the user %q would pass for a component; choose a name without that prefix", r.User)
	case len(r.Group) > 64 || !utf8.ValidString(r.Group) || strings.ContainsFunc(r.Group, unicode.IsControl):
		return errors.New("the group's name must be at most 64 bytes of text on one line")
	case strings.HasPrefix(r.Group, "system:") || r.Group == pki.NodeGroup:
		return fmt.Errorf("the group %q has rights that no binding could take away, or is the nodes'; choose another", r.Group)
	case r.TTL <= 0:
		return errors.New("the lifetime must be more than zero, such as 8h")
	case r.TTL > longestTTL:
		return fmt.Errorf("the lifetime can be a year at most, which is %.0fh, since Kubernetes cannot revoke a certificate", longestTTL.Hours())
	}
	return nil
}

// Kubeconfig returns a kubeconfig with a new key. Its rights come from a group that RBAC binds, not from
// system:masters, so they can be taken away.
func Kubeconfig(secrets *pki.Secrets, r KubeconfigRequest, now time.Time) ([]byte, error) {
	if err := r.Check(); err != nil {
		return nil, err
	}
	ca, err := secrets.KubernetesCA.Signer()
	if err != nil {
		return nil, fmt.Errorf("opening the Kubernetes CA: %w", err)
	}
	pair, err := ca.Issue(pki.Subject{CommonName: r.User, Organizations: []string{r.Group}, Client: true}, now, r.TTL)
	if err != nil {
		return nil, fmt.Errorf("issuing the certificate of %s: %w", r.User, err)
	}
	// The names carry the cluster's, so that kubeconfigs of several clusters can be merged.
	name := r.User + "@" + r.Cluster
	return clientcmd.Write(api.Config{
		Clusters:       map[string]*api.Cluster{r.Cluster: {Server: r.Server, CertificateAuthorityData: []byte(secrets.KubernetesCA.Bundle())}},
		AuthInfos:      map[string]*api.AuthInfo{name: {ClientCertificateData: []byte(pair.Cert), ClientKeyData: []byte(pair.Key)}},
		Contexts:       map[string]*api.Context{name: {Cluster: r.Cluster, AuthInfo: name}},
		CurrentContext: name,
	})
}
