//go:build e2e

package e2e

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestRenewal(t *testing.T) {
	// Half of it must do for both API servers to restart in turn, also on a busy host.
	const lifetime = 150 * time.Second
	c := scenario.StartBaked(t, `
pki: {certLifetime: `+lifetime.String()+`}
api: {vip: 192.0.2.10}
nodes:
  - {name: cp-1, roles: [control-plane, etcd], address: 192.0.2.11/24, os: flatcar}
  - {name: cp-2, roles: [control-plane, etcd], address: 192.0.2.12/24, os: debian}
  - {name: w-1, roles: [worker, etcd], address: 192.0.2.21/24, os: ubuntu}
`)
	const undisturbed = `systemctl show -p Id -p InvocationID 'kubelet*' 'etcd*' 'containerd*' 'rekindle-balancer*' ` + plan.FirstbootUnit + ` | sort`
	running := map[string]string{}
	for _, name := range c.Names() {
		running[name] = c.Exec(name, undisturbed)
		c.Must(scenario.Contains(running[name], plan.KubeletUnit, plan.BalancerUnit))
	}
	first := certificatesOnDisk(c)

	c.Step("the cluster outlives its first certificates", func(c *scenario.Cluster) {
		client, atVIP := c.UseAPI(), c.KeepCalling(callEndpoint(c, "https://192.0.2.10:6443"))
		c.Deploy("front", 1, "w-1")
		awaitExpiry(c, first)
		for path, cert := range certificatesOnDisk(c) {
			if old, found := first[path]; !found || slices.Equal(cert.RawSubjectPublicKeyInfo, old.RawSubjectPublicKeyInfo) || time.Now().After(cert.NotAfter) {
				c.T.Errorf("%s was not replaced in time: it lasts until %s", path, cert.NotAfter)
			}
		}
		// This takes the controllers, the scheduler, kube-proxy and both ends of the way to a kubelet.
		c.Deploy("back", 1, "cp-1")
		c.Reaches("front", "back")
		for _, name := range c.ControlPlanes() {
			core := c.Kube(name).Core
			c.Within(soon, name+" serves the API with a valid certificate", func(ctx context.Context) error {
				_, err := core.Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
				return err
			})
		}
		for _, name := range c.Names() {
			etcd := c.Etcd(name)
			c.Within(soon, name+" serves etcd with a valid certificate", func(ctx context.Context) error {
				_, err := etcd.MemberList(ctx)
				return err
			})
		}
		vipGap := atVIP.Gap()
		if gap := client.Gap(); gap > 5*time.Second || vipGap > vipMovesWithin {
			c.T.Errorf("the API was away for %s, and for %s at the VIP", gap, vipGap)
		}
	})

	c.Check("nobody was shown an expired certificate, and little was restarted", func(c *scenario.Cluster) {
		for _, name := range c.Names() {
			if refused := c.Exec(name, "journalctl --quiet | grep 'certificate has expired' | head -3"); refused != "" {
				c.T.Errorf("%s logged:\n%s", name, refused)
			}
			if now := c.Exec(name, undisturbed); now != running[name] {
				c.T.Errorf("%s ran\n%s\nand now runs\n%s", name, running[name], now)
			}
		}
	})
	c.Check("control planes restarted one at a time", checkRestartsInTurn)
	c.Check("the kubelets' own renewals were approved", checkKubeletRenewals)

	c.PowerOff(c.Names()...)
	// No certificate that was issued until now lasts longer.
	expired := time.Now().Add(lifetime)
	// The other scenarios run while these machines are off.
	t.Parallel()

	c.Step("machines that were off until all had expired return", func(c *scenario.Cluster) {
		c.Eventually("every certificate has expired", past(expired))
		c.Boot(c.Names()...)
		c.Joined()
		c.Ready()
		c.Voters(c.Names()...)
		c.Eventually("the API answers at the VIP", callEndpoint(c, "https://192.0.2.10:6443"))
		c.Reaches("front", "back")
	})
}

// certificatesOnDisk returns the components' and the kubelets' certificates, by node and path.
func certificatesOnDisk(c *scenario.Cluster) map[string]*x509.Certificate {
	c.T.Helper()
	found := map[string]*x509.Certificate{}
	for _, name := range c.Names() {
		paths, want := plan.KubeletCertPath+" "+plan.KubeletServingCertPath+" "+plan.IssuedDir+"/*.pem", 5
		if slices.Contains(c.ControlPlanes(), name) {
			want = 14
		}
		files := strings.Split(c.Exec(name, `for f in `+paths+`; do echo "@$f"; sed -n '/BEGIN CERT/,/END CERT/p' $f; done`), "@")[1:]
		if len(files) < want {
			c.T.Fatalf("%s has only %d certificates", name, len(files))
		}
		for _, file := range files {
			path, text, _ := strings.Cut(file, "\n")
			chain, err := pki.ParseCertificates([]byte(text))
			c.Must(err)
			found[name+":"+path] = chain[0]
		}
	}
	return found
}

func awaitExpiry(c *scenario.Cluster, all map[string]*x509.Certificate) {
	c.T.Helper()
	last := slices.MaxFunc(slices.Collect(maps.Values(all)), func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	c.Eventually(fmt.Sprintf("those %d certificates have expired", len(all)), past(last.NotAfter))
}

func past(moment time.Time) scenario.Condition {
	return func(context.Context) error {
		if left := time.Until(moment); left >= 0 {
			return fmt.Errorf("that is in %s", left)
		}
		return nil
	}
}

// checkRestartsInTurn goes by the journals, which all have the host's clock.
func checkRestartsInTurn(c *scenario.Cluster) {
	type event struct {
		at    float64
		node  string
		began bool
	}
	var events []event
	for _, name := range c.ControlPlanes() {
		journal := c.Exec(name, "journalctl --quiet --output=short-unix --unit="+plan.FirstbootUnit)
		c.Must(scenario.Contains(journal, "restarted for a new certificate"))
		for line := range strings.Lines(journal) {
			began := strings.Contains(line, "restarting for a new certificate") && strings.Contains(line, "kube-apiserver")
			if began || strings.Contains(line, "restarted for a new certificate") {
				at, err := strconv.ParseFloat(strings.Fields(line)[0], 64)
				c.Must(err)
				events = append(events, event{at, name, began})
			}
		}
	}
	slices.SortFunc(events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
	for i := 1; i < len(events); i++ {
		switch before, next := events[i-1], events[i]; {
		case !before.began:
		case next.began:
			c.T.Errorf("%s began %.1f s after %s, which was not back", next.node, next.at-before.at, before.node)
		default:
			c.Logf("%s took %.1f s", next.node, next.at-before.at)
		}
	}
}

func checkKubeletRenewals(c *scenario.Cluster) {
	var list *certificatesv1.CertificateSigningRequestList
	csrs := c.Kube().Certificates.CertificateSigningRequests()
	c.Within(soon, "the CSRs are listed", func(ctx context.Context) (err error) {
		list, err = csrs.List(ctx, metav1.ListOptions{})
		return err
	})
	type kind struct{ user, signer string }
	issued, enrolments := map[kind]int{}, 0
	for _, csr := range list.Items {
		for _, condition := range csr.Status.Conditions {
			if condition.Type != certificatesv1.CertificateApproved {
				c.T.Errorf("the CSR of %s is %s: %s", csr.Spec.Username, condition.Type, condition.Message)
			}
		}
		if len(csr.Status.Certificate) == 0 {
			continue
		}
		issued[kind{csr.Spec.Username, csr.Spec.SignerName}]++
		if _, enrolling := pki.ParseUser(csr.Spec.Username); enrolling {
			enrolments++
		}
	}
	for _, name := range c.Names() {
		client := issued[kind{"system:node:" + name, certificatesv1.KubeAPIServerClientKubeletSignerName}]
		serving := issued[kind{"system:node:" + name, certificatesv1.KubeletServingSignerName}]
		// A kubelet asks for its first serving certificate itself.
		if client < 1 || serving < 2 {
			c.T.Errorf("the kubelet of %s got %d client and %d serving certificates", name, client, serving)
		}
	}
	if enrolments != len(c.Names()) {
		c.T.Errorf("%d nodes enrolled %d times", len(c.Names()), enrolments)
	}
}
