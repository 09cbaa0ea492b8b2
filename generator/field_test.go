package generator_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

// written is a cluster file as somebody might write it, and what must become of it.
type written struct {
	// defaults and node are entries of those maps, args are the API server's, and top is more YAML.
	defaults, node, args, top string
	// refusal is in its one error. Without one, holds are all in its config.
	refusal string
	holds   []string
}

func (w written) check(t *testing.T) {
	dir := t.TempDir()
	must.Do(os.WriteFile(filepath.Join(dir, "banner.txt"), []byte("hello\n"), 0o600))
	if !strings.HasPrefix(w.defaults, "os:") {
		w.defaults = "os: debian, " + w.defaults
	}
	if !strings.Contains(w.node, "address:") {
		w.node = "address: 192.0.2.11, " + w.node
	}
	cluster, found := generator.Parse(filepath.Join(dir, "cluster.yaml"), fmt.Appendf(nil, `apiVersion: rekindle/v1
kind: Cluster
name: demo
artifacts: {url: "http://192.0.2.1:8080"}
kubernetes: {version: "1.37", apiServer: {args: {%s}}}
nodes: [{name: one, roles: [control-plane, worker], %s}]
defaults: {%s}
%s`, w.args, w.node, w.defaults, w.top))
	said := fmt.Sprint([]generator.Finding(found))
	if (cluster == nil) != (w.refusal != "") || !strings.Contains(said, w.refusal) || strings.Count(said, "error:") > 1 {
		t.Fatalf("got %s; want %q", said, w.refusal)
	} else if cluster == nil {
		return
	}
	in := inputs(t, generator.Lock{})
	in.Butane = true
	var config strings.Builder
	for name, content := range must.Get(generator.Generate(cluster, in)).Files {
		if strings.HasPrefix(name, "nodes/") {
			config.Write(content)
		}
	}
	for _, text := range w.holds {
		if !strings.Contains(config.String(), text) {
			t.Errorf("the config lacks %q", text)
		}
	}
}

func TestFilesAsPeopleWriteThem(t *testing.T) {
	kubelet := func(config string) string { return "kubelet: {config: {" + config + "}}" }
	holds := func(texts ...string) []string { return texts }
	const single = `address: 203.0.113.7/32, gateway: 198.51.100.1, dns: [], mac: "52:54:00:00:00:01"`
	for name, w := range map[string]written{
		"a bare no": {
			defaults: `cloudConfig: {users: [default, {name: a, lock_passwd: no, gecos: "no"}], runcmd: [[echo, no]]}`,
			holds:    holds("lock_passwd: false", `gecos: "no"`, `- "no"`),
		},
		"bytes": {
			defaults: "cloudConfig: {write_files: [{path: /etc/note, encoding: gzip, content: !!binary H4sIAAAA}]}",
			holds:    holds("content: H4sIAAAA", "gz+b64"),
		},
		"an older Butane":    {defaults: "os: flatcar, butane: {variant: flatcar, version: 1.0.0}"},
		"a later Butane":     {defaults: "os: flatcar, butane: {version: 1.9.0}", refusal: "or an earlier one"},
		"a local file":       {defaults: "os: flatcar, butane: {storage: {files: [{path: /etc/a, contents: {local: banner.txt}}]}}", holds: holds("base64,aGVsbG8K")},
		"one that is absent": {defaults: "os: flatcar, butane: {systemd: {units: [{name: a.service, contents_local: a.service}]}}", refusal: "does not exist"},

		"one threshold":       {defaults: kubelet("evictionHard: {memory.available: 400Mi}"), holds: holds("mergeDefaultEvictionSettings: true")},
		"one, by the flag":    {defaults: `kubelet: {args: ["eviction-hard=memory.available<400Mi"]}`, holds: holds("imagefs.inodesFree<5%%,memory.available<400Mi")},
		"a misspelt signal":   {defaults: kubelet("evictionHard: {memory.avaliable: 400Mi}"), refusal: `knows no "memory.avaliable"`},
		"a soft threshold":    {defaults: kubelet("evictionSoft: {memory.available: 1Gi}"), refusal: "has no grace period"},
		"static CPUs":         {defaults: kubelet("cpuManagerPolicy: static"), refusal: "no CPU is reserved"},
		"those, with some":    {defaults: kubelet("cpuManagerPolicy: static, kubeReserved: {cpu: 500m}"), holds: holds("500m", "1408Mi")},
		"those, by flags":     {defaults: "kubelet: {args: [cpu-manager-policy=static, system-reserved=cpu=1]}"},
		"a low high mark":     {defaults: kubelet("imageGCHighThresholdPercent: 70"), refusal: "the low threshold, 80"},
		"half of a shutdown":  {defaults: kubelet("shutdownGracePeriodCriticalPods: 10s"), refusal: "a part of shutdownGracePeriod"},
		"nothing to enforce":  {defaults: kubelet("enforceNodeAllocatable: [pods, kube-reserved]"), refusal: "set kubeReservedCgroup"},
		"Rekindle's own":      {defaults: kubelet("authorization: {mode: Webhook}, authentication: {anonymous: {enabled: false}}, rotateCertificates: true, port: 10250")},
		"its own flag":        {args: "secure-port: 6443"},
		"another value there": {defaults: kubelet("authorization: {mode: AlwaysAllow}"), refusal: "Rekindle owns"},

		"half of OIDC":          {args: "oidc-client-id: shop", refusal: "no --oidc-issuer-url"},
		"a plugin's settings":   {args: "enable-admission-plugins: EventRateLimit", refusal: "no --admission-control-config-file"},
		"an old plugin's name":  {defaults: `containerd: "[plugins.cri.containerd]\nsnapshotter = 'zfs'"`, refusal: "write io.containerd.cri.v1.runtime"},
		"a name without quotes": {defaults: `containerd: "[plugins.io.containerd.cri.v1.images]\nsnapshotter = 'zfs'"`, refusal: `knows no plugin "io"`},
		"Docker's own config":   {defaults: `containerd: "disabled_plugins = ['cri']"`, refusal: "the kubelet needs"},

		"a single address, netplan":  {node: single, holds: holds("on-link: true", "vxlan")},
		"a single address, networkd": {node: single, defaults: "os: flatcar", holds: holds("GatewayOnLink=true")},
		"a single address, keyfile":  {node: single, defaults: "os: fedora-coreos", holds: holds("gateway=198.51.100.1")},
		"a gateway beside a network": {node: strings.Replace(single, "/32", "/24", 1), refusal: "outside the node's network"},

		"a mirror that cannot be verified": {
			top:   `registries: {docker.io: {mirrors: ["https://192.0.2.50"]}, 192.0.2.50: {skipVerify: true}}`,
			holds: holds("capabilities = ['pull', 'resolve']\n      skip_verify = true"),
		},
		"none that can": {top: "registries: {_default: {skipVerify: true}}", refusal: "would hold for every registry"},
	} {
		t.Run(name, w.check)
	}
}
