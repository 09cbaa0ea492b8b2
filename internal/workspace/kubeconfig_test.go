package workspace

import (
	"crypto/tls"
	"crypto/x509"
	"slices"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/rekindle-k8s/rekindle/pki"
)

func TestAKubeconfigIsAnAdministratorsUntilItExpires(t *testing.T) {
	now := time.Now()
	secrets, err := pki.NewSecrets("demo", now)
	if err != nil {
		t.Fatal(err)
	}
	data, err := Kubeconfig(secrets, KubeconfigRequest{Cluster: "demo", Server: "https://192.0.2.11:6443", Group: "admins", User: "no: #alice", TTL: time.Hour}, now)
	if err != nil {
		t.Fatal(err)
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(data)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.X509KeyPair(config.CertData, config.KeyData)
	if err != nil {
		t.Fatal(err)
	}
	if subject := pair.Leaf.Subject; subject.CommonName != "no: #alice" || !slices.Equal(subject.Organization, []string{"admins"}) {
		t.Errorf("the subject is %v", subject)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(config.CAData)
	for age, valid := range map[time.Duration]bool{59 * time.Minute: true, 61 * time.Minute: false} {
		_, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, CurrentTime: now.Add(age), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
		if (err == nil) != valid {
			t.Errorf("after %v: %v", age, err)
		}
	}
}
