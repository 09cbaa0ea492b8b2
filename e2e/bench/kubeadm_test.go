//go:build e2e

package bench

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"text/template"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

//go:embed kubeadm
var kubeadmFiles embed.FS

var kubeadmPaths = map[string]string{
	"containerd.service": "/etc/systemd/system/containerd.service",
	"kubelet.service":    "/etc/systemd/system/kubelet.service",
	"containerd.toml":    "/etc/containerd/config.toml",
	"cni.conflist":       "/etc/cni/net.d/10-pods.conflist",
	"eth0.network":       "/etc/systemd/network/10-eth0.network",
	"kubeadm.yaml":       "/etc/kubeadm.yaml",
	"hostname":           "/etc/hostname",
	"hosts":              "/etc/hosts", // the lab has no DNS, and each look-up would time out
}

// started waits for what kubeadm needs of a machine that has just been powered on.
const started = `export PATH=/opt/bin:$PATH
until [ -S /run/systemd/private ] && ip route | grep -q default; do sleep 0.05; done
systemctl start containerd
`

// kubeadm runs its commands as an orchestrator with no delay of its own would.
type kubeadm struct {
	*scenario.Cluster
	// inTurn has the control planes join one after the other.
	inTurn  bool
	running sync.WaitGroup
	mu      sync.Mutex
	failure error
	etcd    *clientv3.Client
}

func (k *kubeadm) image(names ...string) {
	ctx := k.T.Context()
	layer, err := parts.Kubeadm(ctx)
	k.Must(err)
	blank := k.T.TempDir()
	k.Must(os.WriteFile(filepath.Join(blank, "config.ign"), []byte(`{"ignition": {"version": "3.4.0"}}`), 0o600))
	k.Must(lab.Each(names, func(name string) error {
		n, err := k.Site.Node(name)
		if err != nil {
			return err
		}
		if err := k.Site.Image(ctx, n, blank, layer); err != nil {
			return err
		}
		m := k.Site.Machine(name)
		if err := errors.Join(k.configure(m, n), m.PowerOn(ctx)); err != nil {
			return err
		}
		images := "pause"
		if k.isControlPlane(name) {
			images += " etcd kube-apiserver kube-controller-manager kube-scheduler"
		}
		_, err = m.Exec(ctx, started+"for image in "+images+"; do ctr -n k8s.io images import --local /"+parts.ImagesDir+"/$image.tar; done; systemctl stop containerd")
		return errors.Join(err, m.PowerOff(ctx))
	}))
}

func (k *kubeadm) isControlPlane(name string) bool { return slices.Contains(k.ControlPlanes(), name) }

func (k *kubeadm) endpoint() string { return netip.AddrPortFrom(k.Address("cp-1"), 6443).String() }

func (k *kubeadm) configure(m *lab.Machine, n lab.Node) error {
	files, err := template.ParseFS(kubeadmFiles, "kubeadm/*")
	if err != nil {
		return err
	}
	values := struct {
		lab.Node
		First, ControlPlane bool
		Version, Endpoint   string
	}{n, n.Name == "cp-1", k.isControlPlane(n.Name), parts.OldKubernetesVersion, k.endpoint()}
	for name, path := range kubeadmPaths {
		var text bytes.Buffer
		if err := errors.Join(
			files.ExecuteTemplate(&text, name, values),
			os.MkdirAll(filepath.Dir(m.Path(path)), 0o755),
			os.WriteFile(m.Path(path), text.Bytes(), 0o644),
		); err != nil {
			return err
		}
	}
	return nil
}

func (k *kubeadm) cleanUp(name string) {
	k.Eventually("the dead member is removed", func(ctx context.Context) error {
		list, err := k.etcd.MemberList(ctx)
		if err != nil {
			return err
		}
		for _, m := range list.Members {
			if m.Name == name {
				_, err = k.etcd.MemberRemove(ctx, m.ID)
			}
		}
		return err
	})
	const kubectl = "/opt/bin/kubectl --kubeconfig /etc/kubernetes/admin.conf "
	k.Exec("cp-1", kubectl+"delete node "+strconv.Quote(name))
	k.Exec("cp-1", kubectl+"-n kube-system delete pods --force --field-selector spec.nodeName="+strconv.Quote(name))
}

func (k *kubeadm) start(names ...string) {
	k.Boot(names...)
	run := func(name, command string) error {
		_, err := k.Site.Machine(name).Exec(k.T.Context(), started+"kubeadm "+command+" --config /etc/kubeadm.yaml 2>&1")
		return err
	}
	k.running.Go(func() {
		var err error
		if names[0] == "cp-1" {
			err, names = run("cp-1", "init --upload-certs"), names[1:]
		}
		var turn sync.Mutex
		if err == nil {
			err = lab.Each(names, func(name string) error {
				if k.inTurn && k.isControlPlane(name) {
					turn.Lock()
					defer turn.Unlock()
				}
				return run(name, "join")
			})
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		k.failure = err
	})
}

func (k *kubeadm) check() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.Must(k.failure)
}

func (k *kubeadm) settle(...string) {
	k.running.Wait()
	k.check()
}

func (k *kubeadm) credentials() (rest.TLSClientConfig, *clientv3.Client, error) {
	dir := k.Machine("cp-1").Path("/etc/kubernetes")
	if _, err := os.Stat(dir + "/scheduler.conf"); err != nil { // which is written last
		return rest.TLSClientConfig{}, nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", dir+"/super-admin.conf")
	k.Must(err)
	etcdTLS, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{
		CAFile: dir + "/pki/etcd/ca.crt", CertFile: dir + "/pki/etcd/healthcheck-client.crt", KeyFile: dir + "/pki/etcd/healthcheck-client.key",
	}})
	k.Must(err)
	k.etcd = k.EtcdWith(etcdTLS, "cp-1")
	return config.TLSClientConfig, k.etcd, nil
}
