package planner_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/generator/internal/planner"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestEachRoleHoldsOnlyItsKeys(t *testing.T) {
	s := secrets(t)
	secondLine := func(pem string) string { return strings.Split(pem, "\n")[2] }
	keys := map[string]string{
		"root":            strings.Split(s.RootCA[0].Key, "\n")[1],
		"seed":            base64.StdEncoding.EncodeToString(s.IdentitySeed),
		"kubernetes":      secondLine(s.KubernetesCA[0].Key),
		"front-proxy":     secondLine(s.FrontProxyCA[0].Key),
		"etcd":            secondLine(s.EtcdCA[0].Key),
		"service-account": secondLine(s.ServiceAccountKeys[0]),
		"encryption":      base64.StdEncoding.EncodeToString(s.EncryptionKeys[0]),
	}
	for name, want := range map[string][]string{
		"cp": {"encryption", "etcd", "front-proxy", "kubernetes", "service-account"},
		"db": {"etcd"},
		"w":  nil,
	} {
		n := file{}.plan(t, name)
		body, err := json.Marshal(n.Plan)
		if err != nil {
			t.Fatal(err)
		}
		wantNotIn(t, string(body), append(slices.Collect(maps.Values(keys)), "PRIVATE KEY")...)
		var held []string
		for _, f := range n.Secrets {
			for key, text := range keys {
				if strings.Contains(string(f.Content), text) {
					held = append(held, key)
				}
			}
			if f.Path != plan.RootCAPath && (f.Mode != 0o600 || !f.Secret || !strings.HasPrefix(f.Path, plan.SecretsDir+"/")) {
				t.Errorf("%s: %s is not kept secret", name, f.Path)
			}
		}
		if slices.Sort(held); !slices.Equal(held, want) {
			t.Errorf("%s holds the keys %v, want %v", name, held, want)
		}
	}
}

func TestWorkersChangeNoOtherPlan(t *testing.T) {
	small := file{top: `proxy: {http: "http://proxy.example.com:3128"}`}
	large := small
	for i := range 50 {
		large.moreNodes += fmt.Sprintf("  - {name: a%d, address: 198.51.100.%d}\n", i, i+1)
	}
	for _, name := range []string{"cp", "db", "w"} {
		if !reflect.DeepEqual(small.plan(t, name).Node, large.plan(t, name).Node) {
			t.Errorf("adding workers changed %s", name)
		}
	}
}

// A misspelt path would show only as a crash loop on the machine.
func TestEveryPathThatANodeUsesIsProvided(t *testing.T) {
	made := []string{
		plan.EtcdEnvPath, plan.APIServerEnvPath, plan.ResolvConfPath, plan.KubeletCertPath, plan.KubeletCertDir,
		plan.EtcdDataDir, "/etc/kubernetes/manifests", "/etc/rekindle/trusted",
	}
	paths := regexp.MustCompile(`(/etc/rekindle|/etc/kubernetes|/etc/containerd|/run/rekindle|/var/lib/rekindle|/var/lib/kubelet/pki|/opt/bin)/[\w./-]+`)
	f := file{top: `proxy: {http: "http://proxy.example.com:3128"}`, defaults: fmt.Sprintf("trustedCAs: [%q]", secrets(t).FrontProxyCA.Bundle())}
	for _, name := range []string{"cp", "db", "w"} {
		n := f.plan(t, name)
		provided := append(slices.Clone(made), "/opt/bin/firstboot")
		used := n.text("/etc/kubernetes/kubelet-config.yaml")
		for _, f := range slices.Concat(n.Plan.Files, n.Secrets) {
			provided = append(provided, f.Path)
			if strings.HasSuffix(f.Path, ".conf") {
				used += string(f.Content)
			}
		}
		for _, c := range n.Plan.Certificates {
			provided = append(provided, c.Path)
			used += c.Issuer.CertPath() + " " + c.Issuer.KeyPath() + " "
		}
		for _, a := range n.Plan.Artifacts {
			for _, install := range a.Install {
				provided = append(provided, install.Path)
			}
		}
		for _, u := range n.Plan.Units {
			used += u.Content
		}
		found := paths.FindAllString(used, -1)
		if len(found) < 10 {
			t.Fatalf("%s: found only %v", name, found)
		}
		for _, path := range found {
			if !slices.Contains(provided, path) {
				t.Errorf("%s uses %s, which nothing provides", name, path)
			}
		}
	}
}

func TestRolesBecomeLabelsAndTaints(t *testing.T) {
	f := file{moreNodes: "  - {name: all, roles: [control-plane, worker], address: 192.0.2.30/24, labels: {zone: a}, taints: ['gpu=1:NoExecute']}"}
	for name, want := range map[string][]plan.Taint{
		"cp":  {{Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}},
		"db":  {{Key: "node-role.kubernetes.io/etcd", Effect: "NoSchedule"}},
		"w":   nil,
		"all": {{Key: "gpu", Value: "1", Effect: "NoExecute"}},
	} {
		if got := f.plan(t, name).Plan.Node.Taints; !slices.Equal(got, want) {
			t.Errorf("%s has the taints %v, want %v", name, got, want)
		}
	}
	n := f.plan(t, "all")
	root, err := secrets(t).Root()
	if err != nil {
		t.Fatal(err)
	}
	record, err := n.Plan.SignedRecord.Open(root.Trust)
	want := map[string]string{"node-role.kubernetes.io/control-plane": "", "node-role.kubernetes.io/worker": "", "zone": "a"}
	if err != nil || !maps.Equal(record.Labels, want) {
		t.Errorf("the signed labels are %v (%v), want %v", record.Labels, err, want)
	}
	wantNotIn(t, n.unit(plan.KubeletUnit), "node-labels")
}

func TestUsersArguments(t *testing.T) {
	c := file{kubernetes: `featureGates: {A: true, B: true}, apiServer: {args: [profiling=true, feature-gates=C=true, "feature-gates=D=false, B=true",
		"enable-admission-plugins=AlwaysPullImages,NodeRestriction", service-account-issuer=https://b, service-account-issuer=https://a,
		authorization-mode=Webhook]}`}.load(t)
	args := planner.Commands(c, c.Nodes[0])["kube-apiserver"]
	for name, want := range map[string][]string{
		"profiling":                {"true"},
		"feature-gates":            {"A=true,B=true,C=true,D=false"},
		"enable-admission-plugins": {"NodeRestriction,AlwaysPullImages"},
		"authorization-mode":       {"Node,RBAC,Webhook"},
		"service-account-issuer":   {"https://b", "https://a"},
	} {
		var got []string
		for _, arg := range args {
			if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
				got = append(got, value)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("--%s has the values %q, want %q", name, got, want)
		}
	}
	if gates := planner.KubeletConfig(c, c.Nodes[2])["featureGates"]; !reflect.DeepEqual(gates, document.Map{"A": true, "B": true}) {
		t.Errorf("the kubelet has the gates %v", gates)
	}
	wantNotIn(t, file{kubernetes: "apiServer: {args: {authorization-config: /etc/a.yaml}}"}.plan(t, "cp").unit(plan.APIServerUnit), "authorization-mode")
}

func TestIPv6First(t *testing.T) {
	f := file{addresses: `["2001:db8::N/64", 192.0.2.N/24]`, kubernetes: "metrics: true",
		top: `network: {pods: ["fd00:1::/56", 10.244.0.0/16], services: ["fd00:2::/112", 10.96.0.0/16]}`}
	cp := f.plan(t, "cp")
	wantIn(t, f.plan(t, "db").unit(plan.EtcdUnit),
		"--listen-peer-urls=https://[2001:db8::12]:2380", "--listen-metrics-urls=http://127.0.0.1:2381,http://[2001:db8::12]:2381")
	wantIn(t, cp.unit(plan.APIServerUnit), "--bind-address=:: ", "--service-cluster-ip-range=fd00:2::/112,10.96.0.0/16")
	wantIn(t, cp.unit(plan.ControllerManagerUnit), "--node-cidr-mask-size-ipv4=24", "--node-cidr-mask-size-ipv6=64")
	wantIn(t, cp.unit(plan.KubeletUnit), "--node-ip=2001:db8::11,192.0.2.11")
	wantIn(t, cp.unit(plan.KubeProxyUnit), "--metrics-bind-address=[2001:db8::11]:10249")
	wantIn(t, cp.text("/etc/kubernetes/scheduler.conf"), "https://[2001:db8::11]:6443")
	wantIn(t, cp.text("/etc/kubernetes/kubelet-config.yaml"), `"fd00:2::a"`)
	wantIn(t, fmt.Sprint(cp.Plan.Certificates), "fd00:2::1", "10.96.0.1")
	wantIn(t, fmt.Sprint(cp.Plan.Host.Sysctls), "net.ipv6.conf.all.forwarding:1", "net.ipv4.ip_forward:1")
}

func TestBringingYourOwnParts(t *testing.T) {
	n := file{kubernetes: "kubeProxy: {enabled: false}, cloudProvider: external", top: "network: {cni: none}",
		defaults: "kubelet: {config: {failSwapOn: false}}"}.plan(t, "w")
	wantIn(t, n.unit(plan.KubeletUnit), "--cloud-provider=external")
	wantIn(t, fmt.Sprint(n.Plan.Artifacts), "/opt/cni/bin/bandwidth")
	wantNotIn(t, fmt.Sprint(n.Plan.Artifacts, n.Plan.Units), "kube-proxy")
	if h := n.Plan.Host; len(h.Programs) > 0 || !h.KeepSwap || n.Plan.Cluster.BuiltinNetwork {
		t.Errorf("the host is %+v", h)
	}
}

func TestANodeNeedsWhatItsImageHasIfItCan(t *testing.T) {
	for f, want := range map[file]string{
		{}:             "nftables [nft] map[]",
		{os: "ubuntu"}: "nftables [nft] map[nft:nftables]",
		{os: "debian"}: "iptables [iptables] map[iptables:iptables]",
		{os: "debian", kubernetes: "kubeProxy: {args: {proxy-mode: nftables}}"}:                         "nftables [nft] map[nft:nftables]",
		{os: "rocky", defaults: "interface: eth0", kubernetes: "kubeProxy: {args: {proxy-mode: ipvs}}"}: "ipvs [iptables ipset] map[ipset:ipset iptables:iptables-nft]",
	} {
		n := f.plan(t, "w")
		mode, rest, _ := strings.Cut(want, " ")
		wantIn(t, n.unit(plan.KubeProxyUnit), "--proxy-mode="+mode)
		if h := n.Plan.Host; fmt.Sprint(h.Programs, h.Packages.OfProgram) != rest || !slices.Contains(h.Modules, "nf_conntrack") {
			t.Errorf("for %+v the host is %+v", f, h)
		}
	}
	n := file{os: "debian", defaults: "packages: [open-iscsi, lvm2, lvm2]"}.plan(t, "w")
	wantIn(t, fmt.Sprint(n.Plan.Host.Packages.Declared), "[lvm2 open-iscsi]")
	wantIn(t, n.unit(plan.KubeProxyUnit), "--nodeport-addresses=primary")
}

func TestArtifactsFollowTheVersionAndTheLock(t *testing.T) {
	for version, want := range map[string]string{"1.33": "v1.33.13", "1.37": "v1.37.2", "v1.34.1": "v1.34.1", "1.40": "v1.40.0"} {
		url := "https://dl.k8s.io/release/" + want + "/bin/linux/arm64/kubelet"
		n := file{version: version, defaults: "arch: arm64"}.planWith(t, "w",
			planner.Inputs{Firstboot: map[spec.Arch]string{spec.ARM64: "b"}, Digests: map[string]string{url: "pinned"}})
		for _, a := range n.Plan.Artifacts {
			if (a.Name == "kubelet") != (a.URL == url && a.SHA256 == "pinned") || !strings.Contains(a.URL, "arm64") {
				t.Errorf("with %s, %s is %s, pinned to %q", version, a.Name, a.URL, a.SHA256)
			}
		}
	}
}

func TestRegistries(t *testing.T) {
	const password = "p'a\"s$s%w\\o\nrd"
	t.Setenv("PASSWORD", password)
	n := file{defaults: `containerd: "[plugins.'io.containerd.cri.v1.runtime']\nenable_cdi = false"`, top: `registries:
  docker.io: {mirrors: ["https://z.example.com", "https://a.example.com/v2/hub"], username: hub, password: "env:PASSWORD"}
  z.example.com: {username: mirror, password: "env:PASSWORD"}`}.plan(t, "w")

	configFile := n.file("/etc/containerd/config.toml")
	if !configFile.Secret || configFile.Mode != 0o600 {
		t.Errorf("a config with passwords has the mode %o", configFile.Mode)
	}
	var config document.Map
	if err := toml.Unmarshal(configFile.Content, &config); err != nil {
		t.Fatal(err)
	}
	login := func(user string) document.Map {
		return document.Map{"auth": document.Map{"username": user, "password": password}}
	}
	got := document.Lookup(config, "plugins", "io.containerd.cri.v1.images", "registry", "configs")
	if want := (document.Map{"registry-1.docker.io": login("hub"), "z.example.com": login("mirror")}); !reflect.DeepEqual(got, want) {
		t.Errorf("the logins are %v, want %v", got, want)
	}
	runtime := []string{"plugins", "io.containerd.cri.v1.runtime"}
	if document.Lookup(config, append(runtime, "enable_cdi")...) != false || document.Lookup(config, append(runtime, "cni")...) == nil {
		t.Errorf("the user's TOML is not merged into ours: %v", config)
	}
	const hosts = `[host."https://z.example.com"]
capabilities = ['pull', 'resolve']

[host."https://a.example.com/v2/hub"]
capabilities = ['pull', 'resolve']
override_path = true
`
	if got := n.text("/etc/containerd/certs.d/docker.io/hosts.toml"); got != hosts {
		t.Errorf("hosts.toml is:\n%s", got)
	}
}

func TestOnlyContainerdAndDownloadsUseTheProxy(t *testing.T) {
	f := file{top: `proxy: {http: "http://u:p%40$x@proxy.example.com:3128", noProxy: [.example.org]}`}
	n := f.plan(t, "cp")
	wantIn(t, n.text("/etc/rekindle/proxy.env"), `HTTP_PROXY="http://u:p%40\$x@proxy.example.com:3128"`, "10.244.0.0/16,10.96.0.0/16,192.0.2.0/24,.example.org")
	for _, u := range n.Plan.Units {
		if uses := strings.Contains(u.Content, "proxy.env"); uses != (u.Name == plan.ContainerdUnit) {
			t.Errorf("%s uses the proxy: %t", u.Name, uses)
		}
		wantNotIn(t, u.Content, "proxy.example.com")
	}
	wantNotIn(t, n.text("/etc/rekindle/fetch.env"), "PROXY")
	f.url = "http://files.example.com"
	if env := f.plan(t, "cp").file("/etc/rekindle/fetch.env"); !env.Secret || !strings.Contains(string(env.Content), "@proxy.example.com:3128") {
		t.Errorf("a distant artifacts.url is fetched with %s", env.Content)
	}
}

func TestReservedMemoryKeepsItsSum(t *testing.T) {
	const eviction, config = "evictionHard: {nodefs.available: 5%}", "/etc/kubernetes/kubelet-config.yaml"
	wantIn(t, file{defaults: "kubelet: {config: {" + eviction + "}}"}.plan(t, "w").text(config), "mergeDefaultEvictionSettings: true", "kubeReserved")
	wantNotIn(t, file{defaults: "kubelet: {config: {" + eviction + ", reservedMemory: [{numaNode: 0, limits: {memory: 1Gi}}]}}"}.plan(t, "w").text(config),
		"mergeDefaultEvictionSettings", "kubeReserved")
}
