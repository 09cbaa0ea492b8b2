package encode_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	butane "github.com/coreos/butane/config"
	"github.com/coreos/butane/config/common"

	"github.com/rekindle-k8s/rekindle/generator/internal/encode"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// awkward returns a cluster whose nodes have files made of what YAML, URLs and shells treat specially.
func awkward(t *testing.T) *spec.Cluster {
	pieces := []string{
		"", " ", "  ", "\n", "\n", "\n", "\r\n", "\t", "no", "On", "~", "null", "0644", "1e3", "12:34:56", "2001-01-01", "<<", "=", "---", "...", "- ", ": ", " #",
		"'", `"`, `\`, "%", "%20", "$x", "`", "{{ x }}", "&a", "*a", "!", "|", "+", "text", "\x00", "\x1b", "\x7f", "\u0085", "\u00a0", "\u2028", "\ufeff", "é", "🙂", "\xff",
	}
	random := rand.New(rand.NewPCG(1, 2))
	contents := slices.Clone(pieces)
	for range 150 {
		var text string
		for range random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		contents = append(contents, text+pieces[random.IntN(6)])
	}
	var files []spec.File
	for i, content := range contents {
		files = append(files, spec.File{Path: fmt.Sprintf("/etc/a b/%%n $x: #%03d", i), Mode: 0o640, Content: []byte(content)})
	}
	c := cluster(t, "")
	for _, n := range c.Nodes {
		n.Files = files
	}
	return c
}

func TestAConfigLeavesThePlanOnTheDisk(t *testing.T) {
	for name, in := range inputs(t, awkward(t)) {
		t.Run(name, func(t *testing.T) {
			got := disk(t, config(t, in))
			want := slices.Concat(in.Plan.Files, in.Secrets, []plan.File{{Path: plan.EnvelopePath, Mode: 0o600, Content: in.Envelope}})
			for _, u := range in.Plan.Units {
				want = append(want, plan.File{Path: u.Path(), Mode: 0o644, Content: []byte(u.Content)})
			}
			for _, f := range want {
				if got[f.Path] != (written{f.Mode, string(f.Content)}) {
					t.Errorf("%s is %q with mode %o, want %q with mode %o", f.Path, got[f.Path].content, got[f.Path].mode, f.Content, f.Mode)
				}
			}
		})
	}
}

func TestButaneMakesTheSameConfigFromTheSource(t *testing.T) {
	all := inputs(t, awkward(t))
	for _, name := range []string{"flatcar", "fedora-coreos"} {
		source, err := encode.Butane(all[name])
		check(t, err)
		options := common.TranslateBytesOptions{Pretty: true, TranslateOptions: common.TranslateOptions{NoResourceAutoCompression: true}}
		want, report, err := butane.TranslateBytes(source, options)
		if err != nil || len(report.Entries) > 0 {
			t.Fatalf("%s: Butane says %v: %s", name, err, report)
		}
		if !bytes.Equal(config(t, all[name])[encode.IgnitionFile], append(want, '\n')) {
			t.Errorf("%s: the config differs from what Butane makes of its source", name)
		}
	}
}

func TestCloudInitAcceptsTheUserData(t *testing.T) {
	if _, err := exec.LookPath("cloud-init"); err != nil {
		t.Skip("cloud-init is not on the PATH; make test puts it there")
	}
	all := inputs(t, awkward(t))
	for _, name := range []string{"debian", "rocky"} {
		path := filepath.Join(t.TempDir(), encode.UserDataFile)
		check(t, os.WriteFile(path, config(t, all[name])[encode.UserDataFile], 0o600))
		out, err := exec.CommandContext(t.Context(), "cloud-init", "schema", "--config-file", path).CombinedOutput()
		if err != nil || !strings.Contains(string(out), "Valid") || strings.Contains(strings.ToLower(string(out)), "deprecat") {
			t.Errorf("%s: cloud-init says %v: %s", name, err, out)
		}
	}
}

func TestButaneIsMergedLast(t *testing.T) {
	files := config(t, inputs(t, cluster(t, `butane:
    kernel_arguments: {should_exist: [quiet]}
    passwd: {users: [{name: core, ssh_authorized_keys: [another]}, {name: ops}]}
    storage: {files: [{path: /etc/hostname, contents: {source: "data:,mine"}}, {path: /etc/mine, mode: 0600, overwrite: true, contents: {inline: "no"}}]}
    systemd: {units: [{name: kubelet.service, dropins: [{name: a.conf, contents: "[Service]\nNice=1\n"}]}]}`))["flatcar"])
	parsed, got := parseIgnition(t, files[encode.IgnitionFile]), disk(t, files)
	if users := parsed.Passwd.Users; len(users) != 2 || len(users[0].SSHAuthorizedKeys) != 2 || len(parsed.KernelArguments.ShouldExist) != 1 {
		t.Errorf("the users are %+v, and the kernel's arguments %+v", users, parsed.KernelArguments)
	}
	if got["/etc/hostname"].content != "mine" || got["/etc/mine"] != (written{0o600, "no"}) || got[plan.EnvelopePath].content == "" {
		t.Errorf("the host name is %v, and the user's file %v", got["/etc/hostname"], got["/etc/mine"])
	}
	for _, u := range parsed.Systemd.Units {
		if u.Name == plan.KubeletUnit && (u.Contents == nil || len(u.Dropins) != 1) {
			t.Errorf("the kubelet's unit is %+v", u)
		}
	}
}

func TestCloudConfigIsMergedLast(t *testing.T) {
	files := config(t, inputs(t, cluster(t, `cloudConfig: {timezone: "NO", runcmd: [[echo, mine]], ssh_authorized_keys: [another]}`))["debian"])
	data := parseUserData(t, files[encode.UserDataFile])
	if commands := fmt.Sprint(data.RunCmd); !strings.HasSuffix(commands, "[echo mine]]") || !strings.Contains(commands, plan.FirstbootUnit) {
		t.Errorf("the commands are %s", commands)
	}
	if data.Timezone != "NO" || len(data.SSHKeys) != 2 {
		t.Errorf("the time zone is %q, and the keys %q", data.Timezone, data.SSHKeys)
	}
}

func TestAUsersFileReplacesAnInitialOne(t *testing.T) {
	in := inputs(t, cluster(t, "files: [{path: /etc/hostname, content: mine}]"))["flatcar"]
	if got := disk(t, config(t, in))["/etc/hostname"].content; got != "mine" {
		t.Errorf("the host name is %q", got)
	}
}

// What only a reimage can change must raise the serial too, and never the instance ID.
func TestMachineSettingsCountInTheHash(t *testing.T) {
	before, after := inputs(t, cluster(t, ""))["debian"], inputs(t, cluster(t, "cloudConfig: {timezone: UTC}"))["debian"]
	a, err := before.Plan.Body()
	check(t, err)
	b, err := after.Plan.Body()
	check(t, err)
	if bytes.Equal(a, b) {
		t.Error("cloudConfig does not change the hash")
	}
	if !bytes.Equal(config(t, before)[encode.MetaDataFile], config(t, after)[encode.MetaDataFile]) {
		t.Error("the meta-data changed")
	}
}

func TestCheck(t *testing.T) {
	for name, c := range map[string]struct{ defaults, want string }{
		"an unknown key":        {"butane: {storage: {fils: []}}", "error: butane.storage.fils: "},
		"a relative path":       {"butane: {storage: {files: [{path: etc/x}]}}", "cluster.yaml:12:37: error: butane.storage.files.0.path: path not absolute"},
		"a wrong type":          {"butane: {storage: {files: secret}}", "error: butane has a value of the wrong type: cannot unmarshal !!str into"},
		"a decimal mode":        {"butane: {storage: {files: [{path: /x, mode: 644}]}}", "warning: butane.storage.files.0.mode"},
		"another version":       {"butane: {version: 9.0.0}", "error: Butane's version is 1.1.0 on flatcar"},
		"a replaced config":     {"butane: {ignition: {config: {replace: {inline: '{}'}}}}", "error: replace would discard"},
		"an emptied section":    {"butane: {systemd: null}", "error: an empty value would replace"},
		"a command, not a list": {"cloudConfig: {runcmd: reboot}", "error: runcmd is text"},
		"no default user":       {"cloudConfig: {users: [{name: ops}]}", "warning: these users replace"},
		"network in user-data":  {"cloudConfig: {network: {version: 2}}", "error: cloud-init ignores network"},
	} {
		t.Run(name, func(t *testing.T) {
			if found := fmt.Sprint(encode.Check(cluster(t, c.defaults))); !strings.Contains(found, c.want) || strings.Contains(found, "secret") {
				t.Errorf("found %s, want %q", found, c.want)
			}
		})
	}
	t.Run("a line too long for Ignition", func(t *testing.T) {
		c := cluster(t, "")
		c.Nodes[0].Units = []spec.Unit{{Name: "a.service", Content: "[Service]\nExecStart=/bin/echo " + strings.Repeat("x", 3000) + "\n"}}
		if found := fmt.Sprint(encode.Check(c)); !strings.Contains(found, "error: Ignition refuses the unit a.service") {
			t.Errorf("found %s", found)
		}
	})
}

func BenchmarkConfig(b *testing.B) {
	all := inputs(b, cluster(b, ""))
	for _, name := range []string{"flatcar", "fedora-coreos", "debian"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				config(b, all[name])
			}
		})
	}
}
