package importer_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/importer"
	"github.com/rekindle-k8s/rekindle/internal/importer/draft"
)

var update = flag.Bool("update", false, "rewrite the expected cluster files")

// Every secret in the fixtures starts with this.
const secret = "hush"

// fixtures returns the files of each archive in testdata, by the archive's path without its ending.
func fixtures(t testing.TB) map[string][]txtar.File {
	paths, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatal("no fixtures:", err)
	}
	all := map[string][]txtar.File{}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		abs, err := filepath.Abs(strings.TrimSuffix(path, ".txtar"))
		if err != nil {
			t.Fatal(err)
		}
		all[abs] = archive.Files
	}
	return all
}

// enter makes a folder of the files the working directory.
func enter(t *testing.T, files []txtar.File) {
	t.Helper()
	dir := t.TempDir()
	if err := txtar.Write(&txtar.Archive{Files: files}, dir); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
}

func mustImport(t *testing.T, paths ...string) importer.Result {
	t.Helper()
	result, err := importer.Import(paths, "")
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestFixtures(t *testing.T) {
	for path, files := range fixtures(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			enter(t, files)
			result := mustImport(t, ".")
			if *update {
				if err := os.WriteFile(path+".yaml", result.Text, 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(path + ".yaml")
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(string(want), string(result.Text)); diff != "" {
				t.Errorf("the cluster file differs (-want +got):\n%s", diff)
			}
			if all := fmt.Sprint(string(result.Text), result.Notes, result.Omissions, result.Questions); strings.Contains(all, secret) {
				t.Errorf("a secret got out:\n%s", all)
			}
		})
	}
}

// Validation asks about the marked lines, and is content once they are answered.
func TestValidOnceCompleted(t *testing.T) {
	for path, files := range fixtures(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			enter(t, files)
			result := mustImport(t, ".")
			_, findings := generator.Parse("cluster.yaml", result.Text)
			lines := strings.Split(string(result.Text), "\n")
			for _, q := range result.Questions {
				if !slices.ContainsFunc(findings, func(f generator.Finding) bool { return f.Line == q.Line }) {
					t.Errorf("validation does not ask about %v:\n%v", q, findings)
				}
				lines[q.Line-1] = strings.Replace(lines[q.Line-1], draft.FillIn, answer(q), 1)
			}
			completed := strings.Replace(strings.Join(lines, "\n"), "version: '1.20'", "version: 1.34", 1)
			if _, findings := generator.Parse("cluster.yaml", []byte(completed)); findings.HasErrors() {
				t.Errorf("%v\n%s", findings, completed)
			}
		})
	}
}

func answer(q draft.Question) string {
	switch {
	case q.Key == "defaults.os":
		return "debian"
	case q.Key == "kubernetes.version":
		return "1.34"
	case q.Key == "network.pods":
		return "10.64.0.0/16"
	case strings.HasSuffix(q.Key, ".name"):
		return fmt.Sprintf("node-%d", q.Line)
	case strings.Contains(q.Text, "IPv6"):
		return fmt.Sprintf("2001:db8::1:%d", q.Line)
	case strings.Contains(q.Text, "IPv4"):
		return fmt.Sprintf("192.0.2.%d", q.Line)
	}
	return "http://192.0.2.1:8080"
}

func TestSavedOtherwise(t *testing.T) {
	crlf := func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")) }
	ways := map[string]func([]byte) ([]byte, error){
		"notepad": func(data []byte) ([]byte, error) { return append([]byte("\ufeff"), crlf(data)...), nil },
		"powershell": func(data []byte) ([]byte, error) {
			return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(crlf(data))
		},
		"trailing spaces": func(data []byte) ([]byte, error) { return bytes.ReplaceAll(data, []byte("\n"), []byte("  \n")), nil },
		"no last newline": func(data []byte) ([]byte, error) { return bytes.TrimSpace(data), nil },
	}
	for path, files := range fixtures(t) {
		for way, save := range ways {
			t.Run(filepath.Base(path)+"/"+way, func(t *testing.T) {
				enter(t, files)
				want := mustImport(t, ".")
				saved := slices.Clone(files)
				for i := range saved {
					var err error
					if saved[i].Data, err = save(saved[i].Data); err != nil {
						t.Fatal(err)
					}
				}
				enter(t, saved)
				if diff := cmp.Diff(string(want.Text), string(mustImport(t, ".").Text)); diff != "" {
					t.Error(diff)
				}
			})
		}
	}
}

func TestOtherEncodingsAreRefusedWithTheirCause(t *testing.T) {
	for text, want := range map[string]string{
		"[kube_control_plane]\na # caf\xe9\n": "hosts:2: the byte 0xE9 is not UTF-8",
		"[\x00a\x00]\x00\n\x00":               "UTF-16 without a byte order mark",
	} {
		enter(t, []txtar.File{{Name: "hosts", Data: []byte(text)}})
		for _, path := range []string{"hosts", "."} {
			if _, err := importer.Import([]string{path}, ""); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("importing %s: got %v, want %q", path, err, want)
			}
		}
	}
}

func TestNamedVarsFilesKeepTheirScope(t *testing.T) {
	enter(t, txtar.Parse([]byte(`
-- hosts --
[kube_control_plane]
a ip=192.0.2.1
b
-- host_vars/b.yml --
ip: 192.0.2.2
-- group_vars/all.yml --
kube_version: 1.33.1
-- extra.yml --
kube_version: 1.34.1
`)).Files)
	text := string(mustImport(t, "hosts", "host_vars/b.yml", "group_vars", "extra.yml").Text)
	for _, want := range []string{"address: 192.0.2.1\n", "address: 192.0.2.2\n", "version: 1.34.1\n"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func TestRefusals(t *testing.T) {
	const kubekey = "apiVersion: kubekey.kubesphere.io/v1alpha2\nkind: Cluster\nspec:\n"
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 9 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	for name, test := range map[string]struct{ file, text, want string }{
		"huge range":           {"hosts", "[kube_node]\nn[0:99999999999]\n", `^hosts:2: .*more than 10000 hosts`},
		"multiplied ranges":    {"hosts", "[kube_node]\nn[0:999][0:999][0:999]\n", `^hosts:2: .*more than 10000 hosts`},
		"step of zero":         {"hosts", "[kube_node]\nn[0:9:0]\n", `^hosts:2: a host range is not valid`},
		"open quote":           {"hosts", "[kube_node]\n\nn ansible_password='hush\n", `^hosts:3: a quote is not closed`},
		"unquoted space":       {"hosts", "[kube_node]\nn ansible_password=a hush\n", `^hosts:2: NAME=VALUE was expected`},
		"variable for a host":  {"hosts", "[kube_node]\nansible_password=hush\n", `^hosts:2: a host was expected`},
		"vars without a value": {"hosts", "[all:vars]\nhush\n", `^hosts:2: a variable was expected`},
		"undeclared child":     {"hosts", "[a:children]\nb\n", `^hosts:2: .*not declared`},
		"group inside itself":  {"hosts", "[a:children]\nb\n[b:children]\na\n", `^hosts:4: group a would contain itself`},
		"script":               {"hosts", "#!/bin/sh\necho hush\n", `^hosts:1: a script is never run`},
		"plugin":               {"ec2.yml", "plugin: aws_ec2\n", `^ec2.yml:1: an inventory plugin is never run`},
		"vault":                {"hosts", "$ANSIBLE_VAULT;1.1;AES256\nhush\n", `^hosts:1: vault values are never read`},
		"binary":               {"hosts", "\x00\x01hush", `^hosts:1: not a text file`},
		"empty":                {"hosts", "", `^hosts: no inventory with hosts`},
		"unknown groups":       {"hosts", "[web]\na\n", `cannot tell which installer.*--from`},
		"two tools":            {"hosts", "[kube_node]\na rke2_type=agent\n", `\(kubespray, rke2\); choose with --from`},
		"no control plane":     {"hosts", "[kube_node]\na\n", `no control plane`},
		"hosts as a list":      {"hosts.yml", "all:\n  hosts:\n  - a\n", `^hosts.yml:2: hosts must be a map`},
		"alias bomb":           {"hosts.yml", bomb, `^hosts.yml:\d+: .*expand too far`},
		"starred password":     {"c.yml", kubekey + "  hosts:\n  - {name: a, password: *hush}\n", `^c.yml:5: not valid YAML: an alias`},
		"bad indentation":      {"c.yml", kubekey + "  hosts: []\n password: hush\n", `^c.yml:5: not valid YAML`},
		"KubeKey range":        {"c.yml", kubekey + "  hosts: [{name: n1}]\n  roleGroups: {etcd: ['n[1:4000000000]']}\n", `^c.yml:5: host "n2" has a role but`},
		"two KubeKey clusters": {"c.yml", kubekey + "---\n" + kubekey, `^c.yml:5: a second cluster`},
		"Puppet member":        {"env", "ETCD_INITIAL_CLUSTER=lonely\n", `^env:1: a member of the etcd cluster is not valid`},
	} {
		t.Run(name, func(t *testing.T) {
			enter(t, []txtar.File{{Name: test.file, Data: []byte(test.text)}})
			_, err := importer.Import([]string{test.file}, "")
			if err == nil || !regexp.MustCompile(test.want).MatchString(err.Error()) || strings.Contains(err.Error(), secret) {
				t.Errorf("got %v, want %s without the secret", err, test.want)
			}
		})
	}
}

// Whatever the input, the result is an error or YAML whose marked lines are where it says.
func FuzzImport(f *testing.F) {
	for _, files := range fixtures(f) {
		for _, file := range files {
			f.Add(file.Data)
		}
	}
	path := filepath.Join(f.TempDir(), "input")
	f.Fuzz(func(t *testing.T, data []byte) {
		if bytes.Contains(data, []byte("vars_files")) {
			t.Skip("the input would choose which files are read")
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		result, err := importer.Import([]string{path}, "")
		if err != nil {
			if strings.Contains(err.Error(), "the cluster file: ") {
				t.Fatal(err)
			}
			return
		}
		lines := strings.Split(string(result.Text), "\n")
		for _, q := range result.Questions {
			if !strings.Contains(lines[q.Line-1], draft.FillIn) {
				t.Errorf("%v is not at its line of\n%s", q, result.Text)
			}
		}
	})
}
