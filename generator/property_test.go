package generator_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	ignition "github.com/coreos/ignition/v2/config/v3_4"
	"github.com/pelletier/go-toml/v2"
	"github.com/vincent-petithory/dataurl"
	"go.yaml.in/yaml/v4"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// awkward holds text that means something to YAML, JSON, TOML, systemd, a shell or a template.
var awkward = []string{
	"a", " ", "  ", "%", "%n", "%%", "$", "$HOME", "${A}", "$(id)", "`id`", `"`, "'", `\`, `\n`, ";", "#", " # ", ": ", "- ", "&a", "*a", "!",
	"|", ">", "{{ a }}", "[", "]", ",", "=", "no", "null", "~", "0644", "1e3", "12:30", "<<", "---", "é", "🔥", "\u00a0", "\ufeff", `"""`,
}

var breaks = []string{"\n", "\n\n", "\r\n", "\r", "\t", "\n  ", "\n---\n", "\u0085", "\u2028", "\x1b", "\x7f"}

type dice struct{ *rand.Rand }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) text(pieces ...[]string) string {
	var text strings.Builder
	for range 1 + d.IntN(6) {
		text.WriteString(d.pick(slices.Concat(pieces...)...))
	}
	return text.String()
}

// sample is a random cluster file and the user's text in it.
type sample struct {
	file                                   string
	path, content, blob, unit, arg, secret string
}

// newSample writes YAML in flow style with Go's quoting, which YAML's double quotes share.
func newSample(d dice) sample {
	q := strconv.QuoteToASCII
	s := sample{
		path:    "/etc/sample/a" + d.text(awkward),
		content: d.text(awkward, breaks),
		blob:    d.text(awkward, breaks, []string{"\xff", "\x00"}) + "\xc3",
		unit:    "[Service]\nExecStart=/bin/echo a" + d.text(awkward) + "a\n",
		arg:     "/" + d.text(awkward),
		secret:  d.text(awkward, breaks),
	}
	var file strings.Builder
	fmt.Fprintf(&file, "apiVersion: rekindle/v1\nkind: Cluster\nname: sample\nartifacts: {url: %q}\n", d.pick("http://192.0.2.1", "https://[2001:db8::1]:8443/a%20b/$a"))
	fmt.Fprintf(&file, "kubernetes: {version: 1.%d, metrics: %s, cloudProvider: %s, apiServer: {args: {audit-log-path: %s}}}\n",
		33+d.IntN(5), d.pick("true", "false"), d.pick("none", "external"), q(s.arg))
	fmt.Fprintf(&file, "network: {cni: %s}\nregistries: {r.test: {username: u, password: \"env:PULL\"}}\n", d.pick("builtin", "none"))
	file.WriteString(d.pick("", "proxy: {http: \"http://u:%25$'@192.0.2.1:3128\", noProxy: [.test]}\n"))
	fmt.Fprintf(&file, "defaults:\n  gateway: []\n  ntp: %s\n  units: [{name: sample.service, content: %s}]\n", d.pick("[]", "[a.test, 192.0.2.1]"), q(s.unit))
	fmt.Fprintf(&file, "  files: [{path: %s, content: %s}, {path: /etc/blob, content: !!binary %s}]\nnodes:\n", q(s.path), q(s.content), base64.StdEncoding.EncodeToString([]byte(s.blob)))

	const v4, v6 = `"192.0.2.%[1]d/24"`, `"2001:db8::%[1]d/64"`
	addresses := d.pick(v4, v6, v4+", "+v6, v6+", "+v4)
	for i, os := range []string{d.pick("flatcar", "fedora-coreos"), d.pick("debian", "ubuntu", "rocky"), d.pick("flatcar", "fedora-coreos", "debian", "ubuntu", "rocky")} {
		roles, address := d.pick("control-plane", "control-plane, worker", "control-plane, etcd"), fmt.Sprintf(addresses, 11+i)
		if i == 2 {
			roles = d.pick("worker", "etcd", "etcd, worker")
		}
		if d.IntN(2) == 0 {
			address = strings.NewReplacer("/24", "", "/64", "").Replace(address)
		}
		fmt.Fprintf(&file, "  - {name: %s%d, os: %s, arch: %s, roles: [%s], address: [%s], %s}\n", d.pick("n", "1e", "0", "A.b-"), i, os,
			d.pick("amd64", "arm64"), roles, address, d.pick("interface: eth0", fmt.Sprintf("mac: 52:54:00:00:00:0%d", i)))
	}
	s.file = file.String()
	return s
}

func TestAnyAcceptedFileGeneratesAndTextArrivesUnchanged(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := newSample(dice{rand.New(rand.NewPCG(seed, 0))})
			t.Setenv("PULL", s.secret)
			t.Log(s.file)
			out := generate(t, s.file, generator.Lock{})
			for _, n := range out.Index.Nodes {
				files := cloudInitFiles
				if n.Format == "ignition" {
					files = ignitionFiles
				}
				s.checkArrived(t, n, files(t, out.Files[n.Config]))
			}
		})
	}
}

func (s sample) checkArrived(t *testing.T, n generator.IndexedNode, files map[string]string) {
	t.Helper()
	expect := func(what, got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("%s on %s is %q, want %q", what, n.OS, got, want)
		}
	}
	expect("the file", files[s.path], s.content)
	expect("the binary file", files["/etc/blob"], s.blob)
	expect("the unit", files["/etc/systemd/system/sample.service"], s.unit)
	if unit, ok := files["/etc/systemd/system/"+plan.APIServerUnit]; ok || n.Has("control-plane") {
		expect("the argument", argument(t, unit, "--audit-log-path="), s.arg)
	}

	var containerd struct {
		Plugins map[string]struct {
			Registry struct {
				Configs map[string]struct{ Auth struct{ Password string } }
			}
		}
	}
	if err := toml.Unmarshal([]byte(files["/etc/containerd/config.toml"]), &containerd); err != nil {
		t.Fatal(err)
	}
	expect("the password", containerd.Plugins["io.containerd.cri.v1.images"].Registry.Configs["r.test"].Auth.Password, s.secret)

	// firstboot puts files right from the plan, so the plan must hold the same text, and still verify.
	root, err := inputs(t, generator.Lock{}).Secrets.Root()
	if err != nil {
		t.Fatal(err)
	}
	envelope, p, err := plan.Unseal(root.Trust, []byte(files[plan.EnvelopePath]))
	if err != nil || envelope.Serial != n.Serial {
		t.Fatalf("the plan of %s has serial %d: %v", n.Name, envelope.Serial, err)
	}
	for _, f := range p.Files {
		expect(f.Path, files[f.Path], string(f.Content))
	}
}

// argument reads one word of ExecStart as systemd does: a lone % or $ would be expanded.
func argument(t *testing.T, unit, prefix string) string {
	t.Helper()
	found := regexp.MustCompile(`(?m)^  ("?` + prefix + `.*?)( \\)?$`).FindStringSubmatch(unit)
	if found == nil {
		t.Fatalf("no %s in:\n%s", prefix, unit)
	}
	word := found[1]
	if strings.ContainsAny(strings.NewReplacer("%%", "", "$$", "").Replace(word), "%$") {
		t.Errorf("systemd would expand %s", word)
	}
	if unquoted, err := strconv.Unquote(word); err == nil {
		word = unquoted
	} else if strings.ContainsAny(word, " \"'\\") {
		t.Errorf("systemd would split or unescape %s", word)
	}
	return strings.TrimPrefix(strings.NewReplacer("%%", "%", "$$", "$").Replace(word), prefix)
}

func ignitionFiles(t *testing.T, data []byte) map[string]string {
	t.Helper()
	config, report, err := ignition.Parse(data)
	if err != nil || len(report.Entries) > 0 {
		t.Fatalf("Ignition says: %v %v", err, report)
	}
	files := map[string]string{}
	for _, f := range config.Storage.Files {
		url, err := dataurl.DecodeString(*f.Contents.Source)
		if err != nil {
			t.Fatal(err)
		}
		if f.Contents.Compression != nil && *f.Contents.Compression == "gzip" {
			r, err := gzip.NewReader(bytes.NewReader(url.Data))
			if err == nil {
				url.Data, err = io.ReadAll(r)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		files[f.Path] = string(url.Data)
	}
	for _, u := range config.Systemd.Units {
		if u.Contents != nil {
			files["/etc/systemd/system/"+u.Name] = *u.Contents
		}
	}
	return files
}

func cloudInitFiles(t *testing.T, data []byte) map[string]string {
	t.Helper()
	var config struct {
		Files []struct{ Path, Content, Encoding string } `yaml:"write_files"`
	}
	if err := yaml.Unmarshal(data, &config); err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, f := range config.Files {
		if files[f.Path] = f.Content; f.Encoding == "b64" {
			decoded, err := base64.StdEncoding.DecodeString(f.Content)
			if err != nil {
				t.Fatal(err)
			}
			files[f.Path] = string(decoded)
		}
	}
	return files
}

// cloud-init takes a second to start, so it sees fewer samples.
func TestCloudInitAcceptsRandomFiles(t *testing.T) {
	program, err := exec.LookPath("cloud-init")
	if err != nil {
		t.Skip("cloud-init is not on the PATH; make test puts it there")
	}
	for seed := range uint64(5) {
		s := newSample(dice{rand.New(rand.NewPCG(seed, 1))})
		t.Setenv("PULL", s.secret)
		out := generate(t, s.file, generator.Lock{})
		n := out.Index.Nodes[slices.IndexFunc(out.Index.Nodes, func(n generator.IndexedNode) bool { return n.Format == "cloud-init" })]
		path := filepath.Join(t.TempDir(), "user-data")
		if err := os.WriteFile(path, out.Files[n.Config], 0o600); err != nil {
			t.Fatal(err)
		}
		if said, err := exec.CommandContext(t.Context(), program, "schema", "--config-file", path).CombinedOutput(); err != nil {
			t.Errorf("seed %d: %v: %s", seed, err, said)
		}
	}
}
