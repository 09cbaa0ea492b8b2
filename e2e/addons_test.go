//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestAddons(t *testing.T) {
	t.Run("behind a proxy", addonsBehindProxy)
	t.Run("own pod network and cloud", addonsOfOwnNetwork)
}

// metricsURLs are those of cp-1's etcd, kube-proxy, controller manager and scheduler.
var metricsURLs = []string{
	"http://192.0.2.11:2381/metrics", "http://192.0.2.11:10249/metrics", "https://192.0.2.11:10257/metrics", "https://192.0.2.11:10259/metrics",
}

func addonsBehindProxy(t *testing.T) {
	t.Parallel()
	const artifacts = "artifacts.lab.invalid:8080"
	// The workers are on another subnet, so that no exemption of a node's own hides a call by proxy.
	c := scenario.New(t, fmt.Sprintf(`
artifacts: {url: "http://%s/artifacts"}
proxy: {http: %[2]q, https: %[2]q}
kubernetes: {metrics: true}
defaults:
  sysctls: {net.ipv4.tcp_keepalive_time: 321}
  files:
    - path: /etc/systemd/system.conf.d/proxy.conf
      content: |
        [Manager]
        DefaultEnvironment=HTTPS_PROXY=http://192.0.2.1:3128 http_proxy=http://192.0.2.1:3128
nodes:
  - name: cp-1
    roles: [control-plane]
    address: 192.0.2.11/24
    butane: {storage: {files: [{path: /etc/extra, contents: {inline: from butane}}]}}
  - name: w-1
    address: 198.51.100.21/24
    os: debian
    cloudConfig: {write_files: [{path: /etc/extra, content: from cloudConfig}], runcmd: [[touch, /etc/ran]]}
  - {name: w-2, address: 198.51.100.22/24}
`, artifacts, scenario.ProxyURL))
	proxy := c.Proxy(map[string]string{artifacts: "192.0.2.1:8080", lab.RegistryHostName: lab.RegistryHost})
	registry := c.Mirror("registry.lab.invalid", lab.RegistryHostName)
	serving, err := registry.CA.Issue(pki.Subject{DNSNames: []string{"greetings.default.svc"}, Server: true}, time.Now(), time.Hour)
	c.Must(err)
	encode := base64.StdEncoding.EncodeToString
	addonManifest(c, "api.yaml", "CA_BUNDLE", encode([]byte(registry.CAPEM)), "SERVING_PAIR", encode(serving.PEM()))
	addonManifest(c, "crd.yaml")
	c.Edit("manifests: [api.yaml, crd.yaml]")
	c.Generate()

	c.Wipe("cp-1")
	lostAndFound := c.Machine("cp-1").Path(plan.EtcdDir + "/lost+found")
	c.Must(os.MkdirAll(lostAndFound, 0o700))
	c.Boot("cp-1", "w-1")
	c.Joined("cp-1", "w-1")

	glow := func(c *scenario.Cluster) string {
		return c.Kubectl("get", "ember", "first", "-n", "hearth", "-o", "jsonpath={.spec.glow}")
	}
	c.Check("manifests apply, with an object before its CRD", func(c *scenario.Cluster) {
		c.Must(scenario.Contains(glow(c), "100% $HOME"))
		c.Kubectl("patch", "ember", "first", "-n", "hearth", "--type=merge", "-p", `{"spec": {"glow": "edited"}}`)
	})

	c.Check("an image comes through the mirror", func(c *scenario.Cluster) {
		c.Running("greetings", 1)
		pulled(c, registry, "addon/manifests/1?ns=registry.lab.invalid")
	})

	greets := func(c *scenario.Cluster) {
		c.Within(soon, "the aggregated API knows its caller", func(ctx context.Context) error {
			out, err := c.TryKubectl(ctx, "get", "--raw", "/apis/greetings.example.com/v1/hello")
			user, whoErr := c.TryKubectl(ctx, "auth", "whoami", "-o", "jsonpath={.status.userInfo.username}")
			return errors.Join(err, whoErr, scenario.Contains(out, "hello "+user))
		})
	}
	c.Check("an aggregated API answers", greets)

	c.Check("the host has its sysctls, trusted CAs, butane and cloudConfig", func(c *scenario.Cluster) {
		const show = "cat /proc/sys/net/ipv4/tcp_keepalive_time /etc/extra"
		c.Must(scenario.Contains(c.Exec("cp-1", show), "321\nfrom butane"))
		c.Must(scenario.Contains(c.Exec("w-1", "test -e /etc/ran; "+show), "321\nfrom cloudConfig"))
		c.Must(scenario.Contains(c.Exec("w-1", "curl -sS https://"+lab.RegistryHost+"/v2/"), "UNAUTHORIZED"))
	})

	c.Check("metrics are served on the node's address", func(c *scenario.Cluster) {
		for _, url := range metricsURLs {
			body, err := fetchInLab(c.T.Context(), c, asAdministrator(c), url)
			c.Must(errors.Join(err, scenario.Contains(body, "process_cpu_seconds_total")))
		}
	})

	c.Check("a node enrols past a webhook that is down, or names it", enrolPastWebhook)

	c.Check("a cold cluster starts with that webhook and damaged files", func(c *scenario.Cluster) {
		c.PowerOff(c.Names()...)
		for _, name := range []string{"cp-1", "w-1"} {
			damage(c, name)
		}
		c.Boot("cp-1", "w-1")
		c.Joined("cp-1", "w-1")
		c.Ready("cp-1", "w-1")
		webhookRefuses(c)
		if got := glow(c); got != "edited" {
			c.T.Errorf("the manifest was applied again, or etcd's data is gone: the object has %q", got)
		}
		c.Kubectl("delete", "validatingwebhookconfiguration", "policy")
		greets(c)
	})

	c.Check("lost+found is not taken for data", func(c *scenario.Cluster) {
		if _, err := os.Stat(lostAndFound); err != nil {
			c.T.Error(err)
		}
		if aside, _ := os.ReadDir(c.Machine("cp-1").Path(plan.EtcdDir + "/aside")); len(aside) > 0 {
			c.T.Errorf("data was moved aside: %v", aside)
		}
	})

	c.Check("downloads use the proxy, and nothing else does", func(c *scenario.Cluster) {
		c.Must(scenario.Contains(c.Exec("cp-1", "systemctl show-environment"), "HTTPS_PROXY="))
		if asked := proxy.Asked(); len(asked) != 2 || asked[artifacts] == 0 || asked[lab.RegistryHostName] == 0 {
			c.T.Errorf("the proxy was asked for %v", asked)
		}
	})

	c.Check("no password is logged", func(c *scenario.Cluster) {
		login, _, _ := strings.Cut(scenario.ProxyURL, "@")
		for _, m := range c.Lab.Machines() {
			journal, err := m.Journal(c.T.Context())
			c.Must(err)
			if strings.Contains(journal, lab.RegistryPassword[:6]) || strings.Contains(journal, login) {
				c.T.Errorf("the journal of %s holds one", m.Hardware().Name)
			}
		}
	})
}

// enrolPastWebhook exempts one after another of the resources that a new node cannot do without.
// Each wait must name the webhook.
func enrolPastWebhook(c *scenario.Cluster) {
	exempt := "csinodes leases" // since 1.37, no webhook sees the reviews
	apply := func() {
		addonManifest(c, "webhook.yaml", "EXEMPT", exempt)
		c.Kubectl("apply", "-f", "webhook.yaml")
	}
	apply()
	webhookRefuses(c)
	c.Boot("w-2")
	for _, need := range []struct{ resource, wait string }{
		{"certificatesigningrequests", "its CSR"}, {"nodes", "register its Node"},
	} {
		c.Check("it covers "+need.resource, func(c *scenario.Cluster) {
			c.Within(soon, "w-2 names the webhook", func(ctx context.Context) error {
				status, err := c.Status(ctx, "w-2")
				current, _ := status.Current()
				return errors.Join(err, scenario.Contains(current.Wait.String(), need.wait, "policy.example.com"))
			})
		})
		exempt += " " + need.resource
		apply()
	}
	c.Joined("w-2")
}

func webhookRefuses(c *scenario.Cluster) {
	c.T.Helper()
	c.Within(soon, "the webhook refuses", func(ctx context.Context) error {
		_, err := c.TryKubectl(ctx, "create", "configmap", "refused", "--dry-run=server")
		return scenario.Contains(fmt.Sprint(err), `failed calling webhook "policy.example.com"`)
	})
}

// damage empties the certificates and state files that a node can make again, as a power cut might,
// and leaves the kubelet checkpoints of other policies.
func damage(c *scenario.Cluster, name string) {
	c.T.Helper()
	m := c.Machine(name)
	patterns := []string{
		plan.StateDir + "/*.json", plan.StateDir + "/installed/*",
		plan.KubeletCertDir + "/kubelet-client-2*.pem", plan.KubeletCertDir + "/kubelet-server-2*.pem",
	}
	if name == "cp-1" {
		patterns = append(patterns, plan.IssuedDir+"/*.pem")
	}
	for _, pattern := range patterns {
		files, err := filepath.Glob(m.Path(pattern))
		if err != nil || len(files) == 0 {
			c.T.Fatalf("%s has no %s: %v", name, pattern, err)
		}
		for _, file := range files {
			c.Must(os.Truncate(file, 0))
		}
	}
	c.Must(os.WriteFile(m.Path("/var/lib/kubelet/cpu_manager_state"), []byte(`{"policyName":"static","defaultCpuSet":"0-63","checksum":1}`), 0o600))
	c.Must(os.WriteFile(m.Path("/var/lib/kubelet/memory_manager_state"), []byte(`{"policyName":"Static","machineState":{},"checksum":1}`), 0o600))
}

func addonsOfOwnNetwork(t *testing.T) {
	t.Parallel()
	c := scenario.New(t, `
network: {cni: none}
kubernetes:
  cloudProvider: external
  kubeProxy: {enabled: false, args: null}
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24, os: debian}
  - {name: w-1, address: 192.0.2.21/24, os: fedora-coreos}
`)
	registry := c.Mirror("_default", lab.RegistryHost)
	addonManifest(c, "own.yaml")
	c.WriteFile("echo.yaml", scenario.EchoManifest(c.Names()...))
	c.Edit("manifests: [own.yaml, echo.yaml]")
	c.Generate()
	c.Wipe(c.Names()...)
	pause := c.Machine("w-1").Path(parts.ImagesDir + "/pause.tar")
	c.Must(registry.Push(t.Context(), pause, "pause", parts.Profile(parts.KubernetesVersion).Pause))
	c.Must(os.Remove(pause))
	c.Boot(c.Names()...)

	for _, name := range c.Names() {
		c.Waits(name, nodeapi.StepReady, "your own pod network")
	}
	c.Kubectl("label", "nodes", "--all", "example.com/network=on")
	c.Joined()

	c.Check("the cloud controller initialises the nodes", func(c *scenario.Cluster) {
		for name, want := range map[string]string{"cp-1": "lab://cp-1 node-role.kubernetes.io/control-plane", "w-1": "lab://w-1 "} {
			c.Within(soon, name+" is initialised", func(ctx context.Context) error {
				got, err := c.TryKubectl(ctx, "get", "node", name, "-o", "jsonpath={.spec.providerID} {.spec.taints[*].key}")
				if err == nil && got != want {
					err = fmt.Errorf("its provider ID and taints are %q", got)
				}
				return err
			})
		}
	})

	c.Check("a kubelet's certificate has the cloud's addresses", func(c *scenario.Cluster) {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM([]byte(c.Secrets().KubernetesCA.Bundle()))
		for _, name := range []string{"203.0.113.21", "w-1.cloud.invalid", "192.0.2.21"} {
			c.Within(soon, "it is valid for "+name, func(ctx context.Context) error {
				conn, err := c.Lab.Dial(ctx, "tcp", netip.AddrPortFrom(c.Address("w-1"), plan.KubeletPort).String())
				if err != nil {
					return err
				}
				defer conn.Close()
				return tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: name}).HandshakeContext(ctx)
			})
		}
	})

	podsReach := func(c *scenario.Cluster) {
		from, to := c.Echo("w-1"), c.Echo("cp-1")
		c.Within(soon, "a pod reaches one on the other node", c.Exchanges(from, map[string]string{to.Status.PodIP: to.Name}))
	}
	c.Check("the pod network from manifests works", podsReach)

	c.Check("the hosts' network managers leave its routes alone", func(c *scenario.Cluster) {
		c.Exec("cp-1", "systemctl restart systemd-networkd; /lib/systemd/systemd-networkd-wait-online --interface=eth0")
		c.Exec("w-1", "systemctl restart NetworkManager; nm-online --wait-for-startup")
		podsReach(c)
	})

	c.Check("the pause image follows registries", func(c *scenario.Cluster) {
		pulled(c, registry, "pause/manifests/"+parts.Profile(parts.KubernetesVersion).Pause+"?ns=registry.k8s.io")
	})

	c.Check("there is no built-in network, no kube-proxy and no open metrics port", func(c *scenario.Cluster) {
		const traces = "ls /etc/cni/net.d; ip -brief link; ! command -v nft || nft list tables; ps -eo comm"
		for _, name := range c.Names() {
			found := c.Exec(name, traces)
			c.Must(scenario.Contains(found, "10-addon.conflist", "kubelet"))
			for _, trace := range []string{"10-rekindle", "rekindle0", "rekindle-pods", "kube-proxy"} {
				if strings.Contains(found, trace) {
					c.T.Errorf("%s has %s:\n%s", name, trace, found)
				}
			}
		}
		for _, url := range metricsURLs {
			_, err := fetchInLab(c.T.Context(), c, asAdministrator(c), url)
			if dial, ok := errors.AsType[*net.OpError](err); !ok || !errors.Is(dial, syscall.ECONNREFUSED) {
				c.T.Errorf("%s: %v", url, err)
			}
		}
	})
}

// addonManifest copies a file of testdata/addons beside the cluster file, replacing pairs of texts.
func addonManifest(c *scenario.Cluster, name string, replacements ...string) {
	c.T.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", "addons", name))
	c.Must(err)
	c.WriteFile(name, strings.NewReplacer(replacements...).Replace(string(text)))
}

// pulled requires the registry to have served a path to containerd.
func pulled(c *scenario.Cluster, registry *lab.Registry, path string) {
	c.T.Helper()
	log, err := registry.Log()
	c.Must(err)
	for line := range strings.Lines(log) {
		if scenario.Contains(line, "/v2/"+path, `" 200 `, "containerd/") == nil {
			return
		}
	}
	c.T.Errorf("containerd did not get %s:\n%s", path, log)
}

func asAdministrator(c *scenario.Cluster) *http.Transport {
	c.T.Helper()
	transport, ok := c.Kube().Config.Transport.(*http.Transport)
	if !ok {
		c.T.Fatal("the scenario's API clients have another kind of transport")
	}
	return transport.Clone()
}
