package ansible

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// view is what an inventory says about one host, in JSON's types.
type view struct {
	Groups []string
	Vars   map[string]any
}

func TestAgreesWithAnsible(t *testing.T) {
	program, err := exec.LookPath("ansible-inventory")
	if err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip("ansible-inventory is not installed; make test installs it")
	}
	paths, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatal("no fixtures:", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			dir := t.TempDir()
			if err := txtar.Write(archive, dir); err != nil {
				t.Fatal(err)
			}
			f, err := source.Read(filepath.Join(dir, archive.Files[0].Name))
			if err != nil {
				t.Fatal(err)
			}
			inv, err := Load([]source.File{f}, nil, &source.Ledger{})
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(theirs(t, program, f.Path), ours(t, inv)); diff != "" {
				t.Errorf("-Ansible +ours:\n%s", diff)
			}
		})
	}
}

func theirs(t *testing.T, program, path string) map[string]view {
	cmd := exec.CommandContext(t.Context(), program, "--list", "--inventory", path)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "HOME="+cmd.Dir, "LC_ALL=C.UTF-8", "ANSIBLE_INVENTORY_UNPARSED_FAILED=true")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	var groups map[string]struct {
		Hosts, Children []string
		Hostvars        map[string]map[string]any
	}
	if err := json.Unmarshal(out, &groups); err != nil {
		t.Fatal(err)
	}
	hosts := map[string]view{}
	var walk func(name string, above []string)
	walk = func(name string, above []string) {
		above = append(slices.Clone(above), name)
		for _, host := range groups[name].Hosts {
			vars := map[string]any{}
			maps.Copy(vars, groups["_meta"].Hostvars[host])
			hosts[host] = view{slices.Compact(slices.Sorted(slices.Values(slices.Concat(hosts[host].Groups, above)))), vars}
		}
		for _, child := range groups[name].Children {
			walk(child, above)
		}
	}
	walk("all", nil)
	return hosts
}

func ours(t *testing.T, inv *Inventory) map[string]view {
	hosts := map[string]view{}
	for _, h := range inv.Hosts {
		v := view{Vars: map[string]any{}}
		for _, name := range slices.Sorted(maps.Keys(inv.groups)) {
			if h.In(name) {
				v.Groups = append(v.Groups, name)
			}
		}
		for name := range inv.names {
			if value := h.raw(name); value != nil && name != "ansible_group_priority" {
				v.Vars[name] = plain(t, value)
			}
		}
		hosts[h.Name] = v
	}
	return hosts
}

func plain(t *testing.T, v *source.Value) any {
	switch v.Kind {
	case source.Null:
		return nil
	case source.Bool:
		flag, _ := source.ParseFlag(v.Raw)
		return flag
	case source.Number:
		n, err := strconv.ParseFloat(v.Raw, 64)
		if err != nil {
			t.Fatal(err)
		}
		return n
	case source.List:
		items := []any{}
		for _, item := range v.Items {
			items = append(items, plain(t, item))
		}
		return items
	case source.Map:
		fields := map[string]any{}
		for _, f := range v.Fields {
			fields[f.Key] = plain(t, f.Value)
		}
		return fields
	}
	return v.Raw
}

func readINI(text string) (*Inventory, error) {
	inv := newInventory(&source.Ledger{})
	return inv, inv.readINI(source.File{Path: "hosts", Text: text})
}

func TestReferences(t *testing.T) {
	variables := `
h.example own=mine
other ip=192.0.2.2
[all:vars]
domain=example.org
chain=api.{{domain}}
nested={'list': ['a', '{{ own }}']}
db_password=hush
innocent={{ db_password }}
loop={{ loop }}
x0=x
`
	for i := range 25 {
		variables += "x" + strconv.Itoa(i+1) + "=" + strings.Repeat("{{ x"+strconv.Itoa(i)+" }}", 9) + "\n"
	}
	for template, want := range map[string]string{
		"https://{{ chain }}:{{- own -}}":      "https://api.example.org:mine",
		"{{ nested.list[1] }}":                 "mine",
		"{{ nested['list'].0 }}":               "a",
		"{{ inventory_hostname_short }}":       "h",
		"{{ hostvars['other'].ip }}":           "192.0.2.2",
		"{{ domain | upper }}":                 notPlain,
		"{{ lookup('pipe', 'id') }}":           notPlain,
		"{% if own %}a{% endif %}":             notPlain,
		"in {{ nested }}":                      notPlain,
		"{{ domain":                            notPlain,
		"{{ loop }}":                           tooDeep,
		"{{ x25 }}":                            tooDeep,
		"user:{{ innocent }}":                  "it refers to a secret, and " + source.Secret,
		"{{ ansible_default_ipv4.address }}/8": "it refers to a fact or a variable that these files do not set",
	} {
		inv, err := readINI(variables + "subject=" + template)
		if err != nil {
			t.Fatal(err)
		}
		if got := inv.Hosts[0].Var("subject").Raw; got != want {
			t.Errorf("%s gives %q, want %q", template, got, want)
		}
	}
}

func FuzzINI(f *testing.F) {
	for _, name := range []string{"ini-syntax", "precedence"} {
		archive, err := txtar.ParseFile("testdata/" + name + ".txtar")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(archive.Files[0].Data))
	}
	f.Add("h a='{{ b.c[0] }}' b=\"{'c': ['{{ a }}']}\"")
	f.Fuzz(func(t *testing.T, text string) {
		inv, err := readINI(text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "hosts:") {
				t.Errorf("the error has no line: %v", err)
			}
			return
		}
		if len(inv.Hosts) > maxHosts {
			t.Errorf("%d hosts", len(inv.Hosts))
		}
		for _, h := range inv.Hosts[:min(len(inv.Hosts), 5)] {
			for name := range inv.names {
				if v := h.Var(name); v.Is(source.String) && strings.Contains(v.Raw, "{{ ") && len(v.From) == 1 {
					t.Errorf("%s is still a template: %q", name, v.Raw)
				}
			}
		}
	})
}

// Text that Go quotes in ASCII is a Python literal for the same text.
func FuzzLiteral(f *testing.F) {
	f.Add(`{'a': [1, (2.5, None), u"b\n"]}`)
	f.Add("caf\u00e9 \\ \"")
	f.Fuzz(func(t *testing.T, text string) {
		parseLiteral(text, source.Pos{}, true)
		text = strings.ToValidUTF8(text, "")
		if v := parseLiteral(strconv.QuoteToASCII(text), source.Pos{}, false); !v.Is(source.String) || v.Raw != text {
			t.Errorf("%q came back as %+v", text, v)
		}
	})
}
