package load

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"golang.org/x/crypto/ssh"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/pki"
)

// base is a valid file. The changes below keep its lines where they are.
const base = `apiVersion: rekindle/v1
kind: Cluster
name: demo
kubernetes: {version: 1.34.3}
artifacts: {url: "http://192.0.2.1:8080/artifacts"}
defaults: {os: flatcar, gateway: 192.0.2.1, dns: [192.0.2.1]}
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24, mac: "52:54:00:00:00:11"}
  - {name: w-1, address: 192.0.2.21/24, mac: "52:54:00:00:00:21"}
`

// change is one edit of a file's text.
type change func(t testing.TB, text string) string

func swap(old, replacement string) change {
	return func(t testing.TB, text string) string {
		t.Helper()
		if !strings.Contains(text, old) {
			t.Fatalf("the file has no %q", old)
		}
		return strings.Replace(text, old, replacement, 1)
	}
}

// top adds a line after the last, which makes it line 10.
func top(line string) change {
	return func(_ testing.TB, text string) string { return text + line + "\n" }
}

func worker(keys string) change     { return swap("{name: w-1,", "{name: w-1, "+keys+",") }
func defaults(keys string) change   { return swap("defaults: {", "defaults: {"+keys+", ") }
func kubernetes(keys string) change { return swap("kubernetes: {", "kubernetes: {"+keys+", ") }

func all(changes ...change) change {
	return func(t testing.TB, text string) string {
		t.Helper()
		for _, c := range changes {
			text = c(t, text)
		}
		return text
	}
}

var dualStack = all(
	swap("192.0.2.11/24", `[192.0.2.11/24, "2001:db8::11/64"]`),
	swap("192.0.2.21/24", `[192.0.2.21/24, "2001:db8::21/64"]`),
)

// folder returns the path of a cluster file in a new folder that holds the given files.
func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "my [cluster]")
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "cluster.yaml")
}

func accept(t *testing.T, path string, changes ...change) *File {
	t.Helper()
	file, findings := Parse(path, []byte(all(changes...)(t, base)))
	if len(findings) > 0 {
		t.Fatalf("findings: %v", findings)
	}
	return file
}

func cluster(t *testing.T, changes ...change) *spec.Cluster {
	t.Helper()
	return accept(t, "cluster.yaml", changes...).Cluster
}

var positions = regexp.MustCompile(` (/[^ ]*/my \[cluster\]/)?cluster\.yaml:\d+:\d+`)

// equal compares values as %v shows them without their positions.
func equal[T any](t *testing.T, what string, got T, want string) {
	t.Helper()
	if shown := positions.ReplaceAllString(fmt.Sprint(got), ""); shown != want {
		t.Errorf("%s = %s, want %s", what, shown, want)
	}
}

func TestDefaultsOfTheSmallestFile(t *testing.T) {
	c := cluster(t)
	equal(t, "network", c.Network, "{[10.244.0.0/16] [10.96.0.0/16] 24 64 cluster.local true true}")
	equal(t, "snapshots", c.Etcd.Snapshots, "{6h0m0s 8  <nil>}")
	equal(t, "lifetime", c.CertLifetime, "8760h0m0s")
	equal(t, "kube-proxy", c.Kubernetes.KubeProxyEnabled, "true")
	equal(t, "roles of cp-1", c.Nodes[0].Roles, "[control-plane etcd]")
	equal(t, "roles of w-1", c.Nodes[1].Roles, "[worker]")
	equal(t, "machine", []any{c.Nodes[1].Arch, c.Nodes[1].Platform}, "[amd64 metal]")
}

func TestEveryKeyReachesTheModel(t *testing.T) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	recipient := identity.Recipient().String()
	sshKey, ca := newSSHKey(t), newCA(t)
	path := folder(t, map[string]string{
		"ca.pem": ca.Cert, "blob": "\xff\x00\r\n", "password": "p a%s$\r\n",
		"addons/b.yaml": "apiVersion: v1\r\nkind: Namespace\r\nmetadata: {name: b}\r\n",
		"addons/a.yaml": `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}]}`,
	})
	t.Setenv("PULL", "from the environment")
	file := accept(t, path, dualStack,
		kubernetes(`featureGates: {B: false, A: true}, cloudProvider: external, metrics: yes, apiServer: {args: {v: 2, --x: "a b"}}, `+
			`controllerManager: {args: [--a=b=c, profiling, a=d]}, scheduler: {args: v=3}, kubeProxy: {enabled: false}`),
		top("secrets: {recipients: ["+recipient+"]}"),
		top("pki: {certLifetime: 48h}"),
		top("etcd: {args: {quota-backend-bytes: 8589934592}, snapshots: {every: 0, keep: 3, dir: /srv/snap/}}"),
		top(`api: {endpoint: "[2001:DB8::a]:8443", sans: [K8s.example.com., "*.example.com", 192.0.2.9, k8s.example.com]}`),
		top(`network: {pods: ["fd00:1::/60", 10.1.0.0/16], services: ["fd00:2::/112", 10.2.0.0/24], nodePrefix: {ipv4: 25, ipv6: 68}, dnsDomain: Corp.Test, cni: none}`),
		top(`registries: {r.example.com: {username: u, password: "env:PULL"}, "[2001:db8::5]:5000": {username: v, password: "file:password", mirrors: "https://m.example.com/"}}`),
		top(`proxy: {http: "http://u:p%40$@proxy.example.com:3128", https: "socks5://[2001:db8::9]:1080", noProxy: ".a.test, 10.0.0.0/8"}`),
		top("manifests: [addons/*.yaml, addons/a.yaml]"),
		defaults("mtu: 9000, butane: {a: 1}, cloudConfig: {b: 2}"),
		worker(`os: ubuntu, osVersion: 24.04, arch: arm64, platform: metal, interface: eno1, gateway: ["fe80::1", 192.0.2.2], ntp: [Time.example.com], `+
			`sshKeys: "`+sshKey+`", trustedCAs: [ca.pem], labels: {z: 1, node-role.kubernetes.io/gpu: }, taints: ["a=b:NoSchedule", "c:NoExecute"], `+
			`sysctls: {vm.max_map_count: 262144}, kubelet: {args: {v: 4}, config: {maxPods: 50}}, containerd: "a = 1", `+
			`files: [{path: /b, source: blob, mode: 600}, {path: /a, content: !!binary /w==}], units: [{name: a.timer, enabled: false}]`),
	)
	if password := file.Cluster.Registries[0].Password; password != "" {
		t.Error("validating read a password")
	}
	c, findings := file.WithPasswords()
	if len(findings) > 0 {
		t.Fatal(findings)
	}
	equal(t, "recipients", c.Recipients, "["+recipient+"]")
	equal(t, "lifetime", c.CertLifetime, "48h0m0s")
	equal(t, "kubernetes", c.Kubernetes, "{1.34.3 [{A true} {B false}] true true baseline rekindle:admins [{v 2 false} {x a b false}] [{a b=c false} {profiling true true} {a d false}] [{v 3 false}] [] false {true 0 [] []}}")
	equal(t, "etcd", c.Etcd, "{[{quota-backend-bytes 8589934592 false}] {0s 3 /srv/snap <nil>}}")
	equal(t, "api", []any{c.API.Endpoint, c.API.DNSNames, c.API.IPAddresses}, "[[2001:db8::a]:8443 [*.example.com k8s.example.com] [192.0.2.9 2001:db8::a]]")
	equal(t, "network", c.Network, "{[10.1.0.0/16 fd00:1::/60] [10.2.0.0/24 fd00:2::/112] 25 68 corp.test false false}")
	equal(t, "registries", c.Registries, "[{[2001:db8::5]:5000 [https://m.example.com] false v (secret)} {r.example.com [] false u (secret)}]")
	equal(t, "passwords", []string{string(c.Registries[0].Password), string(c.Registries[1].Password)}, "[p a%s$ from the environment]")
	equal(t, "proxy", []any{string(c.Proxy.HTTP), string(c.Proxy.HTTPS), c.Proxy.NoProxy}, "[http://u:p%40$@proxy.example.com:3128 socks5://[2001:db8::9]:1080 [.a.test 10.0.0.0/8]]")
	if len(c.Manifests) != 2 || c.Manifests[0].Name != "addons/a.yaml" || string(c.Manifests[1].Content) != "apiVersion: v1\nkind: Namespace\nmetadata: {name: b}\n" {
		t.Errorf("manifests = %v", c.Manifests)
	}

	n := c.Nodes[1]
	equal(t, "machine", []any{n.OS, n.OSVersion, n.Arch, n.MAC, n.Interface, n.MTU}, "[ubuntu 24.04 arm64 52:54:00:00:00:21 eno1 9000]")
	equal(t, "addresses", []any{n.Addresses, n.Gateways, n.DNS, n.NTP}, "[[{192.0.2.21 24} {2001:db8::21 64}] [fe80::1 192.0.2.2] [192.0.2.1] [time.example.com]]")
	equal(t, "trust", []any{n.SSHKeys, n.TrustedCAs}, "[["+sshKey+"] ["+ca.Cert+"]]")
	equal(t, "labels", n.Labels, "[{node-role.kubernetes.io/gpu } {z 1}]")
	equal(t, "taints", n.Taints, "[{a b NoSchedule} {c  NoExecute}]")
	equal(t, "sysctls", n.Sysctls, "[{vm.max_map_count 262144}]")
	equal(t, "kubelet", []any{n.KubeletArgs, n.KubeletConfig.Plain(), n.Containerd.Text}, "[[{v 4 false}] map[maxPods:50] a = 1]")
	equal(t, "files", n.Files, "[{/a -rw-r--r-- [255]} {/b -rw------- [255 0 13 10]}]")
	equal(t, "units", n.Units, "[{a.timer  false}]")
	equal(t, "extras", []any{c.Nodes[0].Butane.Plain(), c.Nodes[0].CloudConfig.Plain(), n.Butane.Plain(), n.CloudConfig.Plain()}, "[map[a:1] <nil> <nil> map[b:2]]")
}

func TestMapsMergeOverTheDefaultsAndListsReplaceThem(t *testing.T) {
	c := cluster(t,
		defaults(`labels: {a: "1", b: "1"}, taints: ["x:NoSchedule"], ntp: [a.test], kubelet: {args: {v: 1, w: 1}, config: {evictionHard: {a: 1, b: 1}, list: [1]}}, `+
			`files: [{path: /a, content: d}, {path: /b, content: d}, {path: /c, content: cp, roles: [etcd]}, {path: /c, content: w, roles: worker}], `+
			`units: [{name: a.service}, {name: b.service}]`),
		worker(`labels: {b: "2", c: "2"}, taints: [], dns: [192.0.2.2], kubelet: {args: [v=2], config: {evictionHard: {b: 2}, list: [2]}}, `+
			`files: [{path: /b, content: n}], units: [{name: a.service, enabled: false}]`),
	)
	contents := func(n *spec.Node) (files []string) {
		for _, f := range n.Files {
			files = append(files, f.Path+"="+string(f.Content))
		}
		return files
	}
	cp, w := c.Nodes[0], c.Nodes[1]
	equal(t, "labels", []any{cp.Labels, w.Labels}, "[[{a 1} {b 1}] [{a 1} {b 2} {c 2}]]")
	equal(t, "lists", []any{cp.Taints, w.Taints, w.DNS, w.NTP}, "[[{x  NoSchedule}] [] [192.0.2.2] [a.test]]")
	equal(t, "args", []any{cp.KubeletArgs, w.KubeletArgs}, "[[{v 1 false} {w 1 false}] [{w 1 false} {v 2 false}]]")
	equal(t, "config", []any{cp.KubeletConfig.Plain(), w.KubeletConfig.Plain()}, "[map[evictionHard:map[a:1 b:1] list:[1]] map[evictionHard:map[a:1 b:2] list:[2]]]")
	equal(t, "files", []any{contents(cp), contents(w)}, "[[/a=d /b=d /c=cp] [/a=d /b=n /c=w]]")
	equal(t, "units", w.Units, "[{a.service  false} {b.service  true}]")
	equal(t, "lines of os and dns", []int{w.At("os").Line, w.At("dns").Line}, "[6 9]")
}

func TestValuesAreReadAsTyped(t *testing.T) {
	t.Run("a name with capitals", func(t *testing.T) {
		equal(t, "name", cluster(t, swap("w-1", "W-1.Example.COM")).Nodes[1].Name, "w-1.example.com")
	})
	for typed, want := range map[string]string{"1.40": "1.40", "v1.34.0": "1.34.0", `"1.34"`: "1.34"} {
		t.Run("version "+typed, func(t *testing.T) {
			equal(t, "version", cluster(t, swap("1.34.3", typed)).Kubernetes.Version, want)
		})
	}
	for _, typed := range []string{"52:54:00:10:20:30", "52-54-00-10-20-30", "5254.0010.2030", "525400102030"} {
		t.Run("MAC "+typed, func(t *testing.T) {
			equal(t, "MAC", cluster(t, swap(`"52:54:00:00:00:21"`, typed)).Nodes[1].MAC, "52:54:00:10:20:30")
		})
	}
	for _, typed := range []string{"644", "0644", `"0644"`, "0o644"} {
		t.Run("mode "+typed, func(t *testing.T) {
			equal(t, "mode", cluster(t, worker("files: [{path: /a, content: a, mode: "+typed+"}]")).Nodes[1].Files[0].Mode, "-rw-r--r--")
		})
	}
	t.Run("arguments that look like numbers", func(t *testing.T) {
		c := cluster(t, kubernetes("apiServer: {args: {a: 1.10, b: 0x10, c: 1e3, d: no, e: 2001-01-01, f: 010}}"))
		equal(t, "args", c.Kubernetes.APIServer, "[{a 1.10 false} {b 0x10 false} {c 1e3 false} {d no false} {e 2001-01-01 false} {f 010 false}]")
	})
}

func TestRangesFollowTheNodesFamilies(t *testing.T) {
	sixFirst := all(swap("192.0.2.11/24", `["2001:db8::11", 192.0.2.11]`), swap("192.0.2.21/24", `["2001:db8::21", 192.0.2.21]`))
	c := cluster(t, sixFirst, top(`network: {pods: [10.1.0.0/16, "fd00:1::/56"]}`))
	equal(t, "ranges", []any{c.Network.Pods, c.Network.Services}, "[[fd00:1::/56 10.1.0.0/16] [fd00:10:96::/112 10.96.0.0/16]]")

	c = cluster(t, swap("192.0.2.11/24", `"2001:db8::11"`), swap("192.0.2.21/24", `"2001:db8::21"`))
	equal(t, "IPv6 only", []any{c.Network.Pods, c.Network.Services}, "[[fd00:10:244::/56] [fd00:10:96::/112]]")
	if n := c.Nodes[0]; n.Static() || n.Gateways != nil || n.DNS != nil || n.IP() != netip.MustParseAddr("2001:db8::11") {
		t.Errorf("an address from DHCP took the defaults' network settings: %+v", n)
	}
}

func TestDeclaredEtcdNodesRelieveTheControlPlane(t *testing.T) {
	c := cluster(t, worker("roles: [worker, etcd]"))
	equal(t, "roles", []any{c.Nodes[0].Roles, c.Nodes[1].Roles}, "[[control-plane] [etcd worker]]")
}

func TestTrustedCAsInEveryForm(t *testing.T) {
	a, b := newCA(t).Cert, newCA(t).Cert
	der, _ := pem.Decode([]byte(a))
	inline, err := json.Marshal(b)
	if err != nil {
		t.Fatal(err)
	}
	path := folder(t, map[string]string{"a.cer": string(der.Bytes), "bundle.pem": strings.ReplaceAll("\ufeff# ours\n"+a+b, "\n", "\r\n")})
	for _, list := range []string{"[a.cer, " + string(inline) + "]", "[bundle.pem, a.cer]"} {
		if got := accept(t, path, worker("trustedCAs: "+list)).Cluster.Nodes[1].TrustedCAs; !reflect.DeepEqual(got, []string{a, b}) {
			t.Errorf("%.20s gave %q", list, got)
		}
	}
}

func TestAMissingPasswordIsReportedWhereItIsNamed(t *testing.T) {
	t.Setenv("PULL", "")
	file := accept(t, folder(t, nil), top(`registries: {a.test: {username: u, password: "env:PULL"}, b.test: {username: u, password: "file:gone"}}`))
	_, findings := file.WithPasswords()
	if len(findings) != 2 || findings[0].Line != 10 || !strings.Contains(findings[0].Cause, "PULL") || !strings.Contains(findings[1].Cause, "gone") {
		t.Errorf("findings: %v", findings)
	}
}

func newSSHKey(t *testing.T) string {
	t.Helper()
	key, err := ssh.NewPublicKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public())
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))) + " me@laptop"
}

func newCA(t *testing.T) pki.KeyPair {
	t.Helper()
	secrets, err := pki.NewSecrets("test", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return secrets.KubernetesCA[0]
}
