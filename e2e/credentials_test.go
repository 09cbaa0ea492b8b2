//go:build e2e

package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/pki"
)

// TestCredentials runs the commands in a folder without the secrets file. The node API's own test has every route.
func TestCredentials(t *testing.T) {
	c := scenario.StartBaked(t, `
nodes:
  - {name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24}
  - {name: w-1, address: 192.0.2.21/24}
`)
	c.Deploy("web", 1, "w-1")
	c.Reaches("web", "web")
	for _, role := range pki.CredentialRoles {
		c.Rekindle("credential", string(role), "--role", string(role))
	}
	c.Rekindle("credential", "brief", "--role", "operator", "--ttl", "2s")
	oncall := filepath.Join(c.Site.Dir, "oncall")
	c.Must(os.Mkdir(oncall, 0o700))
	for _, name := range []string{"cluster.yaml", "cluster.lock"} {
		c.Must(os.Symlink("../"+name, filepath.Join(oncall, name)))
	}
	as := func(name, command string) string {
		return "-f oncall/cluster.yaml --credential credentials/" + name + ".json " + command
	}
	does := func(c *scenario.Cluster, name, command string, exit int, texts ...string) string {
		c.T.Helper()
		return c.Ends(c.Background(strings.Fields(as(name, command))...), exit, texts...).String()
	}
	// This goes round the command's own check of the role and the expiry.
	direct := func(c *scenario.Cluster, name string) (*fleet.Fleet, fleet.Node) {
		c.T.Helper()
		file, err := os.ReadFile(filepath.Join(c.Site.Dir, "credentials", name+".json"))
		c.Must(err)
		credential, err := pki.ParseCredential(file)
		c.Must(err)
		node := fleet.Node{Identity: pki.Identity{Name: "cp-1"}, Address: c.Address("cp-1")}
		f, err := fleet.WithCredential(credential, []fleet.Node{node}, c.Lab.Dial)
		c.Must(err)
		c.T.Cleanup(f.Close)
		return f, node
	}
	forbidden := func(c *scenario.Cluster, what string, err error) {
		c.T.Helper()
		if !nodeapi.IsCode(err, nodeapi.CodeForbidden) && !apierrors.IsForbidden(err) {
			c.T.Errorf("%s: %v", what, err)
		}
	}

	c.Step("a reader looks", func(c *scenario.Cluster) {
		does(c, "reader", "wait --for api", 0)
		does(c, "reader", "logs w-1 firstboot", 0, "joined")
		if said := does(c, "reader", "doctor --bundle report.tar.gz", 0, "no faults"); strings.Contains(said, "not checked") || strings.Contains(said, "cluster file says") {
			c.T.Error(said)
		}
		does(c, "reader", "apply --dry-run --exit-code", 0, "cp-1, w-1: no change")
		c.Edit("nodes: [{name: w-1, labels: {rack: a}}]")
		does(c, "reader", "apply --dry-run --exit-code", 3, "cp-1: no change", "w-1: would change")
		c.Edit("nodes: [{name: w-1, labels: null}]")

		f, node := direct(c, "reader")
		_, err := f.Client(node).RunningPlan(t.Context())
		forbidden(c, "its plan", err)
		api, err := f.Kubernetes(node)
		c.Must(err)
		_, err = api.Secrets("").List(t.Context(), metav1.ListOptions{})
		forbidden(c, "Secrets", err)
		forbidden(c, "impersonating", api.RESTClient().Get().Resource("secrets").SetHeader("Impersonate-User", "a").SetHeader("Impersonate-Group", "system:masters").Do(t.Context()).Error())
		forbidden(c, "a cordon", api.RESTClient().Patch("application/merge-patch+json").Resource("nodes").Name("w-1").Body([]byte("{}")).Do(t.Context()).Error())
	})
	c.Check("a viewer's kubeconfig", func(c *scenario.Cluster) {
		config, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.Rekindle("kubeconfig", "--group", pki.ViewerGroup)))
		c.Must(err)
		core := c.KubeAs(append(config.CertData, config.KeyData...)).Core
		_, pods := core.Pods("").List(t.Context(), metav1.ListOptions{})
		_, nodes := core.Nodes().List(t.Context(), metav1.ListOptions{})
		c.Must(errors.Join(pods, nodes))
		_, err = core.Secrets("").List(t.Context(), metav1.ListOptions{})
		forbidden(c, "Secrets", err)
	})
	c.Step("the others do more", func(c *scenario.Cluster) {
		does(c, "backup", "snapshot taken.db", 0)
		does(c, "backup", "snapshot --verify taken.db", 0, "of cluster lab", "deployments")
		does(c, "operator", "reboot w-1 --yes", 0)
		does(c, "operator", "reset w-1 --yes", 0)
		c.Joined()
		f, node := direct(c, "operator")
		if _, err := f.Client(node).Reset(t.Context()); !nodeapi.IsCode(err, nodeapi.CodeRefused) {
			c.T.Fatalf("a reset of the only etcd member: %v", err)
		}
		c.Refuses(as("brief", "status"), "expired at")
		f, node = direct(c, "brief")
		if _, err := f.Client(node).Status(t.Context()); err == nil {
			c.T.Error("a node takes an expired credential")
		}
	})
	c.Step("a revocation holds without Kubernetes, after a reimage and after a restore", func(c *scenario.Cluster) {
		refuse := func(name string) scenario.Condition {
			return func(context.Context) error {
				return scenario.Contains(c.Try(strings.Fields(as(name, "status"))...).String(), "cp-1 and w-1: the credential "+name+" was revoked")
			}
		}
		following := c.Background(strings.Fields(as("reader", "logs w-1 --follow"))...)
		c.Exec("cp-1", "kill -STOP $(systemctl show -P MainPID etcd) $(systemctl show -P MainPID kube-apiserver)")
		c.Rekindle("credential", "reader", "--revoke")
		c.Must(refuse("reader")(t.Context()))
		c.Ends(following, 1, "revoked")
		c.Exec("cp-1", "kill -CONT $(systemctl show -P MainPID etcd) $(systemctl show -P MainPID kube-apiserver)")

		c.PowerOff("w-1")
		c.Refuses("credential backup --revoke", "has not reached w-1")
		c.Reimage("w-1")
		c.Joined()
		c.Must(errors.Join(refuse("reader")(t.Context()), refuse("backup")(t.Context())))

		c.PowerOff(c.Names()...)
		c.Reimage(c.Names()...)
		c.Wait()
		c.Says("doctor", "it accepts the credential backup, which was revoked")
		c.Recover("--snapshot", "taken.db")
		c.Wait()
		c.Must(refuse("backup")(t.Context()))
		c.Must(os.Remove(filepath.Join(c.Site.Dir, "cluster.lock")))
		c.Rekindle("lock", "--from-cluster")
		c.Says("credential --list", "backup  -     revoked")
		c.Rekindle("credential", "reader", "--role", "reader", "-o", "credentials/again.json")
		does(c, "again", "wait", 0)
	})
}
