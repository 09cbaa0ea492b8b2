//go:build e2e

package e2e

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/doctor"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// The etcd folder of cp-3 is a small disk of its own, in the machine's memory.
const diagnosedCluster = `
etcd: {args: {quota-backend-bytes: 16777216}}
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24}
  - {name: cp-2, roles: [control-plane], address: 192.0.2.12/24}
  - name: cp-3
    roles: [control-plane]
    address: 192.0.2.13/24
    units:
      - name: var-lib-etcd.mount
        enabled: true
        content: |
          [Mount]
          What=tmpfs
          Type=tmpfs
          Where=/var/lib/etcd
          Options=size=256m,mode=0700
          [Install]
          WantedBy=local-fs.target
  - {name: w-1, address: 192.0.2.21/24}
  - {name: w-2, address: 192.0.2.22}
`

const (
	diagnosedWithin   = 30 * time.Second
	diagnosedPassword = "correct horse 7 battery"
)

// TestDiagnose causes faults side by side on different nodes, which is also the harder case.
func TestDiagnose(t *testing.T) {
	c := scenario.New(t, diagnosedCluster)
	c.WriteFile("password", diagnosedPassword)
	c.Edit(`registries: {registry.example.com: {username: puller, password: "file:password"}}`)
	c.Generate()
	faultsAtBoot(c)
	faultsWhileRunning(c)
	faultsOfTheOperator(c)
	c.Check("logs and firstboot status", func(c *scenario.Cluster) {
		c.Must(scenario.Contains(c.Rekindle("logs", "w-1"), "kubelet["))
		c.Must(scenario.Contains(c.Rekindle("logs", "w-1", "firstboot"), "msg=joined"))
		c.Must(scenario.Contains(c.Exec("w-1", "firstboot status"), "w-1 has joined cluster lab"))
	})
	c.Check("the bundle holds no secret", bundleHoldsNoSecret)
}

func faultsAtBoot(c *scenario.Cluster) {
	c.Wipe(c.Names()...)
	declared := c.Machine("w-2").Hardware()
	misplaced := declared
	misplaced.Address = netip.MustParseAddr("192.0.2.99")
	c.Must(c.Machine("w-2").Replug(misplaced))
	port := c.Machine("cp-3").Port()
	openPeerPort := c.Drop(fmt.Sprintf("iifname %q tcp dport 2380", port), fmt.Sprintf("oifname %q tcp dport 2380", port))
	openKubeletPort := c.Block("w-1", plan.KubeletPort)
	c.Lab.Artifacts.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasPrefix(r.RemoteAddr, "192.0.2.12:") && path.Base(r.URL.Path) == "kubelet" {
			_, _ = io.WriteString(w, "not what was asked for")
			return
		}
		next.ServeHTTP(w, r)
	})
	c.Boot(c.Names()...)

	diagnosed(c, time.Now(),
		wantedCause{"the etcd peer port is blocked", doctor.KindPort, "cp-3", "TCP port 2380"},
		wantedCause{"the kubelet port is blocked", doctor.KindPort, "w-1", "TCP port 10250"},
		wantedCause{"the declared address is missing", doctor.KindAddress, "w-2", "up at 192.0.2.99, and does not have its declared address 192.0.2.22"},
		wantedCause{"a download is corrupt", doctor.KindDownload, "cp-2", "kubelet: the download is corrupt"},
	)
	c.Check("the machine that nothing reaches shows its wait", func(c *scenario.Cluster) {
		const wait = "waiting for the declared address 192.0.2.22: the machine has 192.0.2.99"
		c.Within(diagnosedWithin, "the console has it", func(context.Context) error {
			console, err := c.Machine("w-2").Console()
			return errors.Join(err, scenario.Contains(console, wait))
		})
		c.Must(scenario.Contains(c.Exec("w-2", "firstboot status"), "w-2 has not joined", wait))
	})
	heldUp(c, "w-1", nodeapi.StepReady, "the API server to reach its kubelet")
	c.Check("a wait that times out gives the diagnosis", func(c *scenario.Cluster) {
		r := c.Try("wait", "--timeout", "1s")
		c.Logf("%s", r.Stderr)
		c.Must(scenario.Contains(r.Stderr, "timed out", "cp-3: TCP port 2380", "so: cp-3: waiting for", "so: w-1: waiting for the API server to reach its kubelet"))
		if r.Exit != 1 {
			c.T.Errorf("the exit status is %d", r.Exit)
		}
	})

	openPeerPort()
	openKubeletPort()
	c.Lab.Artifacts.Intercept(nil)
	c.Exec("w-2", "ip address add 192.0.2.22/24 dev eth0")
	c.Must(c.Machine("w-2").Replug(declared))
	recovered(c)
}

func faultsWhileRunning(c *scenario.Cluster) {
	const kubeletConfig = "/etc/kubernetes/kubelet-config.yaml"
	etcd := c.Etcd("cp-1")
	began := time.Now()
	// The first command keeps the filler off the host's disk. Its size is not worked out, since etcd writes meanwhile.
	c.Exec("cp-3", `test "$(stat -f -c %T /var/lib/etcd)" = tmpfs; cat /dev/zero 2>&1 >/var/lib/etcd/filler | grep 'No space left'`)
	c.Eventually("the database has had to grow", func(ctx context.Context) error {
		for i := range 3 {
			if _, err := etcd.Put(ctx, fmt.Sprint("/ballast/", i), strings.Repeat("x", 1<<20)); err != nil {
				return err
			}
		}
		return nil
	})
	port := c.Machine("w-1").Port()
	repairLink := c.Drop(fmt.Sprintf("iifname %q meta length > 1240", port), fmt.Sprintf("oifname %q meta length > 1240", port))
	c.Exec("w-2", "cp "+kubeletConfig+" /run/kept; echo '[' >"+kubeletConfig+"; systemctl restart kubelet")
	c.Exec("cp-2", "mv "+plan.EncryptionConfigPath+" /run/kept; systemctl kill --signal=KILL kube-apiserver")

	diagnosed(c, began,
		wantedCause{"the etcd disk is full", doctor.KindDisk, "cp-3", "/var/lib/etcd is full"},
		wantedCause{"a link drops large packets", doctor.KindMTU, "w-1", "1200 bytes pass and 1280 do not"},
		wantedCause{"a kubelet cannot start", doctor.KindUnit, "w-2", kubeletConfig},
		wantedCause{"an API server crash-loops", doctor.KindUnit, "cp-2", "encryption.yaml: no such file"},
	)
	heldUp(c, "cp-3", nodeapi.StepEtcd, "")

	c.Exec("cp-3", "rm /var/lib/etcd/filler")
	repairLink()
	c.Exec("w-2", "cp /run/kept "+kubeletConfig)
	c.Exec("cp-2", "mv /run/kept "+plan.EncryptionConfigPath)
	recovered(c)
}

func faultsOfTheOperator(c *scenario.Cluster) {
	c.WriteFile("webhook.yaml", `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: policy}
webhooks:
  - name: policy.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: default, name: gone}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [nodes]}]
`)
	c.Kubectl("apply", "--validate=false", "-f", "webhook.yaml")
	other := c.Another(`{name: staging, nodes: [{name: cp-1, roles: [control-plane], address: 192.0.2.31/24}, {name: w-2, address: 192.0.2.22}]}`)
	c.PowerOff("w-2")
	diagnosed(c, time.Now(),
		wantedCause{"a machine is off", doctor.KindOff, "w-2", "is off"},
		wantedCause{"a webhook fails closed", doctor.KindWebhook, "", "policy.example.com"},
	)
	c.Kubectl("delete", "-f", "webhook.yaml")

	etcd := c.Etcd("cp-1")
	stopFilling := fillEtcd(c, etcd)
	c.ReimageFrom(other.KeepConfig("w-2"))
	diagnosed(c, time.Now(),
		wantedCause{"a config is from another cluster", doctor.KindOtherCluster, "w-2", `in cluster "staging"`},
		wantedCause{"etcd is at its quota", doctor.KindAlarm, "", "NOSPACE"},
	)

	stopFilling()
	c.Eventually("the ballast is deleted", func(ctx context.Context) error {
		_, err := etcd.Delete(ctx, "/ballast/", clientv3.WithPrefix())
		return err
	})
	c.Reimage("w-2")
	recovered(c)
}

// fillEtcd returns once etcd is at its quota, and goes on taking whatever room the members win back.
func fillEtcd(c *scenario.Cluster, etcd *clientv3.Client) (stop func()) {
	ctx, cancel := context.WithCancel(c.T.Context())
	var filler sync.WaitGroup
	var full atomic.Bool
	filler.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			if _, err := etcd.Put(ctx, fmt.Sprint("/ballast/more/", i), strings.Repeat("x", 128<<10)); err != nil {
				full.Store(full.Load() || errors.Is(err, rpctypes.ErrNoSpace))
				fleet.Pause(ctx, time.Second)
			}
		}
	})
	c.Eventually("etcd is at its quota", func(context.Context) error {
		if !full.Load() {
			return errors.New("it still takes writes")
		}
		return nil
	})
	return func() { cancel(); filler.Wait() }
}

// A wantedCause is a cause that doctor must give, on that node alone unless node is empty.
type wantedCause struct {
	name string
	kind doctor.Kind
	node string
	says string
}

func (f wantedCause) is(cause doctor.Cause) bool {
	return cause.Kind == f.kind && !cause.Warning && cause.Remedy != "" && strings.Contains(cause.Text, f.says) &&
		(f.node == "" || slices.Equal(cause.Nodes, []string{f.node}))
}

// diagnosed makes a subtest of each cause, which fails unless doctor has given it in time.
func diagnosed(c *scenario.Cluster, since time.Time, want ...wantedCause) {
	c.T.Helper()
	took := map[wantedCause]time.Duration{}
	var last strings.Builder
	for len(took) < len(want) && time.Since(since) < diagnosedWithin {
		r := c.Try("doctor", "--json")
		var report doctor.Report
		if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil || report.Healthy != (r.Exit == 0) {
			c.T.Fatalf("doctor: %v, exit status %d:\n%s", err, r.Exit, r)
		}
		for _, f := range want {
			if took[f] == 0 && slices.ContainsFunc(report.Causes, f.is) {
				took[f] = time.Since(since)
			}
		}
		last.Reset()
		c.Must(report.WriteText(&last))
	}
	c.Logf("doctor says:\n%s", &last)
	for _, f := range want {
		c.Check(f.name, func(c *scenario.Cluster) {
			if took[f] == 0 || took[f] > diagnosedWithin {
				c.T.Errorf("no cause of the kind %s on %q said %q within %s", f.kind, f.node, f.says, diagnosedWithin)
			}
			c.Logf("named after %.1f s", took[f].Seconds())
		})
	}
}

// heldUp makes sure that a fault has bitten before it is lifted.
func heldUp(c *scenario.Cluster, name string, step nodeapi.StepName, says string) {
	c.T.Helper()
	c.Check(name+" is held up", func(c *scenario.Cluster) {
		c.Within(2*diagnosedWithin, name+" waits at "+string(step), func(ctx context.Context) error {
			status, err := c.Status(ctx, name)
			if current, _ := status.Current(); err == nil && (current.Name != step || !strings.Contains(current.Wait.For, says)) {
				return fmt.Errorf("it is at %q, %s", current.Name, current.Wait)
			}
			return err
		})
	})
}

// recovered waits until all nodes have finished by themselves, and doctor agrees.
func recovered(c *scenario.Cluster) {
	c.T.Helper()
	c.Joined()
	c.Within(2*diagnosedWithin, "doctor finds no fault", func(context.Context) error {
		if r := c.Try("doctor"); r.Exit != 0 || strings.Contains(r.Stdout, "not checked") {
			return errors.New(r.String())
		}
		return nil
	})
}

// bundleHoldsNoSecret has a unit print every secret on a control plane, as a careless program might.
func bundleHoldsNoSecret(c *scenario.Cluster) {
	const careless = "cat " + plan.SecretsDir + "/* " + plan.IssuedDir + "/*.pem " + plan.KubeletCertDir + "/*current.pem /etc/containerd/config.toml"
	c.Exec("cp-1", `mkdir /run/systemd/system/kube-proxy.service.d
		printf '[Service]\nExecStartPre=/bin/sh -c "%s"\n' '`+careless+`' >/run/systemd/system/kube-proxy.service.d/careless.conf
		systemctl daemon-reload; systemctl restart kube-proxy; journalctl --sync`)

	file := c.Secrets()
	keys := c.Exec("cp-1", careless) + "\n" + strings.Join(file.ServiceAccountKeys, "")
	for _, pair := range slices.Concat(file.RootCA, file.KubernetesCA, file.FrontProxyCA, file.EtcdCA) {
		keys += pair.Key
	}
	atRest := base64.StdEncoding.EncodeToString(file.EncryptionKeys[0])
	secrets := []string{diagnosedPassword, atRest, base64.StdEncoding.EncodeToString(file.IdentitySeed)}
	for _, key := range regexp.MustCompile(`PRIVATE KEY-----\n([^-]+)-----END`).FindAllStringSubmatch(keys, -1) {
		secrets = append(secrets, slices.DeleteFunc(strings.Fields(key[1]), func(line string) bool { return len(line) < 16 })...)
	}
	c.Must(scenario.Contains(c.Exec("cp-1", "journalctl --unit=kube-proxy"), diagnosedPassword, atRest, secrets[3]))

	c.Logf("%s", c.Try("doctor", "--bundle", "report.tar.gz"))
	files := unpackBundle(c, "report.tar.gz")
	c.Must(scenario.Contains(files["nodes/cp-1/kube-proxy.log"], "BEGIN CERTIFICATE", "[removed]"))
	c.Must(scenario.Contains(files["nodes/cp-2/kube-apiserver.log"]+files["nodes/w-1/rekindle-firstboot.log"], "kube-apiserver[", "msg=joined"))
	for name, content := range files {
		if path.Ext(name) == ".json" && !json.Valid([]byte(content)) {
			c.T.Errorf("%s is not JSON", name)
		}
		if i := slices.IndexFunc(secrets, func(secret string) bool { return strings.Contains(content, secret) }); i >= 0 {
			c.T.Errorf("%s holds secret %d", name, i)
		}
	}
	c.Logf("searched %d files for %d secrets", len(files), len(secrets))
}

func unpackBundle(c *scenario.Cluster, name string) map[string]string {
	c.T.Helper()
	file, err := os.Open(filepath.Join(c.Site.Dir, name))
	c.Must(err)
	defer file.Close()
	plain, err := gzip.NewReader(file)
	c.Must(err)
	files := map[string]string{}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		c.Must(err)
		content, err := io.ReadAll(archive)
		c.Must(err)
		files[strings.TrimPrefix(header.Name, "rekindle-bundle/")] = string(content)
	}
}
