package load

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// fault is a mistake and the one finding that it must give: "LINE: severity" and phrases.
type fault struct {
	name   string
	change change
	at     string
	says   []string
}

func says(phrases ...string) []string { return phrases }

func checkFaults(t *testing.T, faults []fault) {
	t.Helper()
	path := folder(t, map[string]string{
		"folder/x": "", "values.yaml": "replicas: 2\n", "broken.yaml": "a: [\n", "key.pem": newCA(t).Key,
		"chart.yaml": "apiVersion: batch/v1\nkind: Job\nmetadata: {name: uninstall, annotations: {helm.sh/hook: pre-delete}}\n",
	})
	for _, f := range faults {
		t.Run(f.name, func(t *testing.T) {
			_, findings := Parse(path, []byte(f.change(t, base)))
			if len(findings) != 1 {
				t.Fatalf("want one finding, got %d: %v", len(findings), findings)
			}
			got := findings[0]
			if at := fmt.Sprintf("%d: %s", got.Line, got.Severity); at != f.at || got.Column < 1 || got.Remedy == "" {
				t.Errorf("want line %s with a column and a remedy, got %v", f.at, got)
			}
			for _, phrase := range f.says {
				if !strings.Contains(got.String(), phrase) {
					t.Errorf("want %q in: %v", phrase, got)
				}
			}
		})
	}
}

func TestMistakesInRanges(t *testing.T) {
	checkFaults(t, []fault{
		{"pods overlap services", top("network: {pods: 10.96.0.0/12}"), "10: error", says("10.96.0.0/12", "default network.services range 10.96.0.0/16")},
		{"pods overlap a node's network", all(swap("dns: [192.0.2.1]", "dns: []"), top("network: {pods: 192.0.0.0/16}")), "10: error", says("192.0.0.0/16", "192.0.2.0/24 (line 8)")},
		{"services overlap a node's network", top("network: {services: 192.0.2.128/25}"), "10: error", says("192.0.2.128/25", "192.0.2.0/24")},
		{"default pods hold a DHCP address", swap("192.0.2.21/24", "10.244.3.4"), "9: error", says("default network.pods", "10.244.3.4", "set network.pods")},
		{"services hold a DNS server", worker("dns: [10.96.0.53]"), "9: error", says("10.96.0.0/16", "DNS server 10.96.0.53")},
		{"pods hold a gateway", all(swap("192.0.2.11/24", "192.0.2.11"), swap("192.0.2.21/24", "192.0.2.21"), swap("gateway: 192.0.2.1", "gateway: 10.244.0.1")), "6: error", says("10.244.0.0/16", "gateway 10.244.0.1")},
		{"pods hold too few node ranges", top("network: {pods: 10.244.0.0/24}"), "10: error", says("holds 1 node ranges", "needs 2", "use a /23", "ipv4 to 25")},
		{"pods smaller than one node range", top("network: {pods: 10.244.0.0/26}"), "10: error", says("holds 0", "use a /23")},
		{"IPv6 pods too large for the node prefix", all(dualStack, top(`network: {pods: [10.244.0.0/16, "fd00::/32"]}`)), "10: error", says("use a /48", "ipv6 to 48")},
		{"IPv6 pods too small for the node prefix", all(dualStack, top(`network: {pods: [10.244.0.0/16, "fd00::/112"]}`)), "10: error", says("use a /63", "ipv6 to 113")},
		{"services too large", top("network: {services: 10.0.0.0/9}"), "10: error", says("/12 to /28")},
		{"services too small for cluster DNS", top("network: {services: 10.96.0.0/29}"), "10: error", says("/12 to /28")},
		{"range with host bits", top("network: {pods: 10.244.0.1/16}"), "10: error", says("write 10.244.0.0/16")},
		{"range without a length", top("network: {pods: 10.244.0.0}"), "10: error", says("not a range")},
		{"link-local range", top("network: {pods: 169.254.0.0/16}"), "10: error", says("reserved")},
		{"two ranges of one family", top("network: {pods: [10.1.0.0/16, 10.2.0.0/16]}"), "10: error", says("one for each IP family")},
		{"range lacks the nodes' family", all(dualStack, top("network: {pods: 10.1.0.0/16}")), "10: error", says("no IPv6 range", "line 8")},
		{"nodes lack the range's family", top(`network: {pods: [10.1.0.0/16, "fd00::/56"]}`), "10: error", says("only IPv4")},
		{"nodes differ in family order", all(swap("192.0.2.11/24", `[192.0.2.11, "2001:db8::11"]`), swap("192.0.2.21/24", `["2001:db8::21", 192.0.2.21]`)), "9: error", says("IPv6 then IPv4", "line 8")},
		{"more pods than addresses", defaults("kubelet: {config: {maxPods: 300}}"), "6: warning", says("300", "253")},
		{"bad DNS domain", top("network: {dnsDomain: my_cluster}"), "10: error", says("my_cluster")},
	})
}

func TestMistakesInNodes(t *testing.T) {
	checkFaults(t, []fault{
		{"duplicate name in another case", swap("w-1", "CP-1"), "9: error", says("name cp-1", "line 8")},
		{"duplicate address", swap("192.0.2.21/24", "192.0.2.11"), "9: error", says("address 192.0.2.11", "line 8")},
		{"duplicate MAC in another spelling", swap("52:54:00:00:00:21", "52-54-00-00-00-11"), "9: error", says("52:54:00:00:00:11", "line 8")},
		{"address in the defaults", all(swap("address: 192.0.2.11/24, ", ""), swap("address: 192.0.2.21/24, ", ""), defaults("address: 192.0.2.5/24")), "6: error", says("several nodes")},
		{"gateway off the link", swap("192.0.2.21/24", "198.51.100.21/24"), "9: error", says("192.0.2.1 (line 6)", "198.51.100.0/24")},
		{"gateway is the node", swap("192.0.2.21/24", "192.0.2.1/24"), "9: error", says("gateway (line 6)")},
		{"gateway of a family that nobody has", swap("gateway: 192.0.2.1", `gateway: [192.0.2.1, "2001:db8::1"]`), "6: error", says("IPv6")},
		{"static address without a gateway", all(swap("gateway: 192.0.2.1, ", ""), worker("gateway: []")), "8: warning", says("no gateway")},
		{"static address without DNS", swap(", dns: [192.0.2.1]", ""), "6: warning", says("no DNS server", "dns: []")},
		{"artifacts on the operator's loopback", swap("192.0.2.1:8080", "localhost:8080"), "5: warning", says("the node itself")},
		{"artifacts at a listening address", swap("192.0.2.1:8080", "0.0.0.0:8080"), "5: warning", says("the node itself")},
		{"gateway for a DHCP address", all(swap("192.0.2.21/24", "192.0.2.21"), worker("gateway: 192.0.2.1")), "9: warning", says("no effect")},
		{"name with an underscore", swap("w-1", "w_1"), "9: error", says("underscore", `"w-1"`)},
		{"name that leaves the output folder", swap("w-1", "../w"), "9: error", says("not a DNS name")},
		{"name too long for a label", swap("w-1", strings.Repeat("a.", 32)+"a"), "9: error", says("63")},
		{"no name", swap("name: w-1, ", ""), "9: error", says("no name")},
		{"no OS", all(swap("os: flatcar, ", ""), worker("os: debian")), "8: error", says("no os", "flatcar")},
		{"misspelt OS", swap("flatcar", "flatcat"), "6: error", says(`did you mean "flatcar"`)},
		{"unknown role", swap("control-plane", "master"), "8: error", says("master", "control-plane, etcd or worker")},
		{"no control plane", swap("roles: [control-plane], ", ""), "8: error", says("no node has the role control-plane")},
		{"even number of etcd members", worker("roles: [control-plane, worker]"), "8: warning", says("2 etcd members")},
		{"no worker", swap("  - {name: w-1", "#"), "8: warning", says("role worker")},
		{"no nodes", all(swap("nodes:", "nodes: []"), swap("  - {name: cp", "#"), swap("  - {name: w", "#")), "7: error", says("no nodes")},
		{"unknown release, which looks like a number", worker("os: ubuntu, osVersion: 24.10"), "9: warning", says("24.10", "ubuntu", "22.04, 24.04")},
		{"unknown channel in the defaults", defaults("osVersion: stabel"), "6: warning", says("stabel", "flatcar", "stable, beta")},
		{"release of the default OS on another", all(defaults("osVersion: lts"), worker("os: debian")), "6: warning", says("lts", "debian")},
		{"malformed release", worker(`osVersion: "a b"`), "9: error", says("not a channel or a release")},
		{"mixed MTUs", worker("mtu: 9000"), "9: warning", says("9000", "1500 on line 8")},
		{"MTU too small for IPv6", all(dualStack, defaults("mtu: 1000")), "6: error", says("1280")},
		{"address with a leading zero", swap("192.0.2.21/24", "192.0.2.021/24"), "9: error", says("leading zeros")},
		{"loopback address", swap("192.0.2.21/24", "127.0.0.1"), "9: error", says("127.0.0.1")},
		{"broadcast address", swap("192.0.2.21/24", "192.0.2.255/24"), "9: error", says("broadcast")},
		{"one static address of two", swap("192.0.2.21/24", `[192.0.2.21/24, "2001:db8::21"]`), "9: error", says("only one")},
		{"short MAC", swap("52:54:00:00:00:21", "52:54:00:00:21"), "9: error", says("six pairs")},
		{"multicast MAC", swap("52:54:00:00:00:21", "53:54:00:00:00:21"), "9: error", says("multicast")},
		{"link name with a glob", worker(`interface: "en*"`), "9: error", says("en*")},
		{"butane on a cloud-init system", worker("os: debian, butane: {a: 1}"), "9: error", says("debian", "cloudConfig")},
		{"cloudConfig on an Ignition system", worker("cloudConfig: {a: 1}"), "9: error", says("flatcar", "butane")},
		{"label with a space", worker("labels: {a: b c}"), "9: error", says(`"b c"`)},
		{"label with a specifier", worker(`labels: {"a%n": b}`), "9: error", says("a%n")},
		{"the kubelet's own label", worker("labels: {kubernetes.io/hostname: x}"), "9: error", says("kubelet sets")},
		{"taint without an effect", worker("taints: [a=b]"), "9: error", says("NoSchedule")},
		{"taint twice", worker(`taints: ["a=b:NoSchedule", "a=c:NoSchedule"]`), "9: error", says("twice")},
		{"sysctl that leaves /proc/sys", worker("sysctls: {vm/../../x: 1}"), "9: error", says("kernel setting")},
		{"path of an SSH key", worker("sshKeys: [~/.ssh/id_ed25519.pub]"), "9: error", says("not its path")},
		{"private key as a CA", worker("trustedCAs: [key.pem]"), "9: error", says("private key")},
		{"text as a CA", worker("trustedCAs: [values.yaml]"), "9: error", says("PEM")},
		{"containerd that is not TOML", defaults(`containerd: "a = 1\nb ="`), "6: error", says("TOML at its line 2")},
	})
}

func TestMistakesInFilesAndUnits(t *testing.T) {
	checkFaults(t, []fault{
		{"relative path", defaults("files: [{path: etc/a, content: a}]"), "6: error", says("absolute")},
		{"path with dots", worker("files: [{path: /etc/../a, content: a}]"), "9: error", says(`write "/a"`)},
		{"path that does not last", worker("files: [{path: /run/a, content: a}]"), "9: error", says("/run")},
		{"path with a line break", worker(`files: [{path: "/a\nb", content: a}]`), "9: error", says("line break")},
		{"path twice", worker("files: [{path: /a, content: a}, {path: /a, content: b}]"), "9: error", says("also written")},
		{"file inside a file", all(defaults("files: [{path: /a, content: a}]"), worker("files: [{path: /a/b, content: a}]")), "9: error", says("folder", "line 6")},
		{"file on a unit's path", all(defaults(`units: [{name: a.service, content: "[Unit]\nA=b"}]`), worker("files: [{path: /etc/systemd/system/a.service, content: a}]")), "9: error", says("line 6")},
		{"content and source", worker("files: [{path: /a, content: a, source: values.yaml}]"), "9: error", says("both")},
		{"no content", worker("files: [{path: /a}]"), "9: error", says("neither")},
		{"missing source", defaults("files: [{path: /a, source: gone}]"), "6: error", says(`"gone" does not exist`)},
		{"folder as a source", worker("files: [{path: /a, source: folder}]"), "9: error", says("not a plain file")},
		{"mode that is not octal", worker("files: [{path: /a, content: a, mode: 493}]"), "9: error", says("octal")},
		{"mode in Ignition's decimal", worker("files: [{path: /a, content: a, mode: 420}]"), "9: warning", says("decimal")},
		{"unit without a type", worker("units: [{name: backup}]"), "9: error", says("backup.service")},
		{"unit that cannot be enabled", worker(`units: [{name: a.service, enabled: true, content: "[Service]\nExecStart=/a"}]`), "9: error", says("[Install]")},
		{"unit that is a script", worker(`units: [{name: a.service, content: "echo hi"}]`), "9: error", says("not a systemd unit")},
		{"glob that matches nothing", top("manifests: [addons/*.yaml]"), "10: error", says("no file matches")},
		{"manifest at a URL", top("manifests: [https://example.com/a.yaml]"), "10: error", says("download")},
		{"manifest that is no object", top("manifests: [values.yaml]"), "1: error", says("values.yaml:1:1", "metadata.name")},
		{"manifest that is not YAML", top("manifests: [broken.yaml]"), "1: error", says("broken.yaml:1", "not YAML")},
	})
}

func TestMistakesInSettings(t *testing.T) {
	checkFaults(t, []fault{
		{"a chart's Job that uninstalls it", top("manifests: [chart.yaml]"), "1: error", says("uninstall", "--no-hooks")},
		{"mistyped version", swap("1.34.3", "v1.22x"), "4: error", says("v1.22x")},
		{"unquoted 1.30 is not 1.3", swap("1.34.3", "1.30"), "4: error", says("Kubernetes 1.30 is older", "1.33")},
		{"no version", swap("kubernetes: {version: 1.34.3}", "#"), "1: error", says("kubernetes.version is missing")},
		{"an image with a scheme", swap("artifacts: {", "artifacts: {images: ['https://example.com/app'], "), "5: error", says("not the name of an image")},
		{"an image with a short digest", swap("artifacts: {", "artifacts: {images: ['app@sha256:abc'], "), "5: error", says("app@sha256:abc")},
		{"an unknown kind of seed", swap("artifacts: {", "artifacts: {seed: everything, "), "5: error", says("firstboot", "all")},
		{"latest while offline", swap("artifacts: {", "artifacts: {offline: true, images: [nginx], "), "5: warning", says("latest")},
		{"offline with no source", swap(`url: "http://192.0.2.1:8080/artifacts"`, "offline: true"), "5: warning", says("template")},
		{"IPv6 URL without brackets", swap("192.0.2.1:8080", "2001:db8::1:8080"), "5: error", says("brackets")},
		{"URL without a scheme", swap("http://", ""), "5: error", says("not a URL")},
		{"URL with a query", swap("/artifacts\"", "/a?b\""), "5: error", says("query")},
		{"proxy with a space", top(`proxy: {http: "http://a.test/ b"}`), "10: error", says("proxy.http")},
		{"endpoint with a path", top("api: {endpoint: k8s.example.com/api}"), "10: error", says("api.endpoint")},
		{"mistyped address as a name", top("api: {sans: [192.0.2.300]}"), "10: error", says("192.0.2.300")},
		{"argument with a space for =", kubernetes("apiServer: {args: [--v 2]}"), "4: error", says("name=value")},
		{"argument with a line break", kubernetes(`apiServer: {args: {v: "2\nExecStart=x"}}`), "4: error", says("line break")},
		{"argument without a value", kubernetes("apiServer: {args: {profiling: }}"), "4: error", says("profiling", "no value")},
		{"viewers as administrators", kubernetes("adminGroup: rekindle:viewers"), "4: error", says("cannot be the administrators' group")},
		{"gate that is not a boolean", kubernetes("featureGates: {A: maybe}"), "4: error", says("true or false")},
		{"no kube-proxy on the built-in network", kubernetes("kubeProxy: {enabled: false}"), "4: warning", says("Services")},
		{"lifetime in days", top("pki: {certLifetime: 365d}"), "10: error", says("720h")},
		{"no snapshots kept", top("etcd: {snapshots: {keep: 0}}"), "10: error", says("from 1")},
		{"registry with a scheme", top(`registries: {"https://a.test": {mirrors: []}}`), "10: error", says("without a scheme")},
		{"login for every registry", top(`registries: {_default: {username: u, password: "env:A"}}`), "10: error", says("every registry")},
		{"user without a password", top("registries: {a.test: {username: u}}"), "10: error", says("both")},
	})
}

func TestMistakesInTheText(t *testing.T) {
	checkFaults(t, []fault{
		{"unknown key", top("netwokr: {}"), "10: error", says(`did you mean "network"`)},
		{"misspelt required key", swap("address: 192.0.2.21", "addrwss: 192.0.2.21"), "9: error", says(`did you mean "address"`)},
		{"key in the wrong case", worker("sshkeys: []"), "9: error", says(`did you mean "sshKeys"`)},
		{"node key at the top", top("sysctls: {}"), "10: error", says("under defaults")},
		{"no space after a colon", swap("name: w-1", "name:w-1"), "9: error", says("no space")},
		{"list without brackets", worker("roles: worker, control-plane"), "9: error", says("brackets")},
		{"duplicate key", top("name: other"), "10: error", says(`"name"`, "line 3")},
		{"tab for indentation", swap("  - {name: w-1", "\t- {name: w-1"), "9: error", says("tab")},
		{"no-break space for indentation", swap("  - {name: w-1", "\u00a0\u00a0- {name: w-1"), "9: error", says("no-break")},
		{"no-break space after a colon", swap("kind: ", "kind:\u00a0"), "3: error", says("no-break")},
		{"code fence", swap("apiVersion", "```yaml\napiVersion"), "1: error", says("Markdown")},
		{"unclosed bracket", swap("[192.0.2.1]}", "[192.0.2.1}"), "6: error", says("not YAML")},
		{"UTF-16 without a mark", swap("name: demo", "n\x00a\x00m\x00e\x00"), "3: error", says("UTF-16 without", "UTF-8")},
		{"Latin-1", swap("name: demo", "name: demo # caf\xe9"), "3: error", says("0xE9", "UTF-8")},
		{"merge conflict", top("<<<<<<< HEAD\na: 1\n=======\na: 2\n>>>>>>> other"), "10: error", says("merge conflict")},
		{"template that was not filled in", swap("name: demo", "name: {{ cluster }}"), "3: error", says("template")},
		{"second document", top("---\na: b"), "11: error", says("second")},
		{"tag of another tool", swap("name: demo", "name: !vault abc"), "3: error", says("tag")},
		{"alias in its own anchor", top("x-a: &a [*a]"), "10: error", says("holds it")},
		{"map for a list", all(swap("  - {name: cp", "  a: {name: cp"), swap("  - {name: w", "  b: {name: w")), "8: error", says("must be a list")},
		{"another program's file", func(testing.TB, string) string {
			return "apiVersion: kubekey.kubesphere.io/v1alpha2\nkind: Cluster\nspec: {}\n"
		}, "1: error", says("rekindle import")},
		{"empty file", func(testing.TB, string) string { return "# nothing\n" }, "1: error", says("empty")},
	})
}

func TestAMarkedValueGivesOneFinding(t *testing.T) {
	asks := says("FILL-IN", "replace the mark")
	checkFaults(t, []fault{
		{"cluster name", swap("demo", "FILL-IN"), "3: error", asks},
		{"version", swap("1.34.3", "FILL-IN"), "4: error", asks},
		{"artifacts.url", swap("http://192.0.2.1:8080/artifacts", "FILL-IN: where you serve them"), "5: error", asks},
		{"os", swap("flatcar", "FILL-IN"), "6: error", append(asks, "flatcar, fedora-coreos")},
		{"gateway", swap("gateway: 192.0.2.1", "gateway: FILL-IN"), "6: error", asks},
		{"the only control plane's roles", swap("[control-plane]", "FILL-IN"), "8: error", asks},
		{"one of the roles", swap("[control-plane]", "[FILL-IN]"), "8: error", asks},
		{"the first address", swap("192.0.2.11/24", "FILL-IN"), "8: error", asks},
		{"one of two addresses", all(dualStack, swap("2001:db8::11/64", "FILL-IN")), "8: error", asks},
		{"mtu", worker("mtu: FILL-IN"), "9: error", asks},
		{"a file's source", worker("files: [{path: /a, source: FILL-IN}]"), "9: error", asks},
		{"a kubelet setting", worker("kubelet: {config: {a: {b: FILL-IN}}}"), "9: error", asks},
		{"an argument in a list", kubernetes("apiServer: {args: [a=FILL-IN]}"), "4: error", asks},
		{"a range", top("network: {pods: FILL-IN}"), "10: error", asks},
		{"a password", top("registries: {a.test: {username: u, password: FILL-IN}}"), "10: error", asks},
		{"a manifest", top("manifests: [FILL-IN]"), "10: error", asks},
		{"all the defaults", swap("defaults: {", "defaults: FILL-IN #"), "6: error", asks},
	})
}

func TestAllMistakesAreFoundInOneRun(t *testing.T) {
	text := all(swap("demo", "my_demo"), swap("1.34.3", "latest"), swap("flatcar", "coreos"), swap("w-1", "cp-1"), top("network: {pods: 10.96.0.0/16}"), top("extra: 1"))(t, base)
	_, findings := Parse("cluster.yaml", []byte(text))
	var lines []int
	for _, f := range findings {
		if f.Severity == spec.Error {
			lines = append(lines, f.Line)
		}
	}
	equal(t, "lines with an error", lines, "[3 4 6 9 10 11]")
}

func TestNoFindingShowsASecret(t *testing.T) {
	const secret = "HUNTER2"
	for name, c := range map[string]change{
		"password in the file":      top("registries: {a.test: {username: u, password: HUNTER2}}"),
		"password with a comma":     top("registries: {a.test: {username: u, password: a,HUNTER2}}"),
		"password without a space":  top("registries: {a.test: {username: u, password:HUNTER2}}"),
		"password read as an alias": top("registries: {a.test: {username: u, password: *HUNTER2}}"),
		"password read as a tag":    top("registries: {a.test: {username: u, password: !HUNTER2 }}"),
		"login in a registry's key": top(`registries: {"u:HUNTER2@a.test": {mirrors: 3, other: 1}}`),
		"login in a mirror":         top(`registries: {a.test: {mirrors: ["https://u:HUNTER2@m.test"]}}`),
		"login in artifacts.url":    swap("http://", "http://u:HUNTER2@"),
		"login in the endpoint":     top(`api: {endpoint: "https://u:HUNTER2@a.test"}`),
		"proxy with a bad escape":   top(`proxy: {http: "http://u:HUNTER2%zz@a.test"}`),
		"proxy with a hash":         top(`proxy: {http: "http://u:HUNTER2#@a.test"}`),
		"proxy with a comma":        top(`proxy: {http: http://u:a,HUNTER2@a.test}`),
		"proxy as the whole key":    top(`proxy: http://u:HUNTER2@a.test`),
		"unclosed quote":            top(`proxy: {http: "http://u:HUNTER2@a.test}`),
		"an image's URL":            worker(`image: {disk: {url: "ftp://u:HUNTER2@a.test", sha256: a}}`),
		"an image as a URL":         worker(`image: {disk: "https://a.test/?signature=HUNTER2"}`),
		"a bucket's key":            top("etcd: {snapshots: {s3: {endpoint: 'https://a.test', bucket: abc, accessKey: env:A, secretKey: HUNTER2}}}"),
		"a bucket's endpoint":       top("etcd: {snapshots: {s3: {endpoint: 'https://u:HUNTER2@a.test', bucket: abc, accessKey: env:A, secretKey: env:A}}}"),
		"private age key":           top("secrets: {recipients: [AGE-SECRET-KEY-1HUNTER2]}"),
		"mistyped age key":          top("secrets: {recipients: [GE-SECRET-KEY-1HUNTER2]}"),
		"private SSH key":           worker(`sshKeys: ["-----BEGIN OPENSSH PRIVATE KEY-----\nHUNTER2"]`),
		"private key as a CA":       worker(`trustedCAs: ["-----BEGIN PRIVATE KEY----- HUNTER2"]`),
		"argument with a space":     kubernetes("apiServer: {args: [--token HUNTER2]}"),
		"argument as a key":         kubernetes("apiServer: {args: {token=HUNTER2}}"),
		"containerd":                worker(`containerd: "password = HUNTER2"`),
		"unit":                      worker(`units: [{name: a.service, content: "[Service]\nHUNTER2"}]`),
	} {
		t.Run(name, func(t *testing.T) {
			_, findings := Parse("cluster.yaml", []byte(c(t, base)))
			if !findings.HasErrors() || strings.Contains(strings.ToUpper(fmt.Sprint(findings)), secret) {
				t.Errorf("want an error without the secret, got %v", findings)
			}
		})
	}
}
