package main

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/profiles"
)

// binaries returns the folder that a variable names, and the tables for the program in it.
func binaries(t *testing.T, variable, project, name string) (string, *profiles.Options) {
	t.Helper()
	bin := os.Getenv(variable)
	if bin == "" && os.Getenv("CI") == "true" {
		t.Fatalf("%s is not set; run make test", variable)
	} else if bin == "" {
		t.Skipf("%s is not set; make test sets it", variable)
	}
	version, err := program(filepath.Join(bin, name)).version(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	r, err := parseRelease(version)
	if err != nil {
		t.Fatal(err)
	}
	tables := profiles.LookupOptions(project, r.major, r.minor)
	if tables == nil {
		t.Fatalf("there are no tables for %s %s", project, version)
	}
	return bin, tables
}

func sameEntries[T any](t *testing.T, what string, table, binary profiles.Table[T]) {
	t.Helper()
	for name, want := range binary.Entries {
		if got, ok := table.Entries[name]; !ok {
			t.Errorf("%s: the table lacks %s", what, name)
		} else if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %s is %v in the table and %v in the binary", what, name, got, want)
		}
	}
	for name := range table.Entries {
		if _, ok := binary.Entries[name]; !ok {
			t.Errorf("%s: the binary lacks %s", what, name)
		}
	}
	if !table.Complete {
		t.Errorf("%s: the table is not marked complete", what)
	}
}

func sameOptions(t *testing.T, tables, binary *profiles.Options) {
	t.Helper()
	for name, flags := range binary.Flags {
		sameEntries(t, name, tables.Flags[name], flags)
	}
	for name, gate := range binary.Gates.Entries {
		gate.Needs = tables.Gates.Entries[name].Needs // no binary lists them
		binary.Gates.Entries[name] = gate
	}
	sameEntries(t, "gates", tables.Gates, binary.Gates)
}

func TestEtcdTablesMatchTheBinary(t *testing.T) {
	t.Parallel()
	bin, tables := binaries(t, "REKINDLE_ETCD_BIN", "etcd", "etcd")
	binary, err := etcdOptions(t.Context(), bin)
	if err != nil {
		t.Fatal(err)
	}
	sameOptions(t, tables, binary)
}

func TestKubernetesTablesMatchTheBinaries(t *testing.T) {
	t.Parallel()
	bin, tables := binaries(t, "REKINDLE_KUBE_BIN", "kubernetes", "kubelet")
	binary, err := kubernetesOptions(t.Context(), bin)
	if err != nil {
		t.Fatal(err)
	}
	sameOptions(t, tables, binary)
}

// Nearly all gates come from the scheduler, so the other programs have to agree with it.
func TestEveryProgramHasTheSameGates(t *testing.T) {
	t.Parallel()
	bin, tables := binaries(t, "REKINDLE_KUBE_BIN", "kubernetes", "kubelet")
	inHelp := regexp.MustCompile(`(\w+)=true\|false \(`)
	for name, stop := range stoppers(t.TempDir()) {
		gates := maps.Clone(tables.Gates.Entries)
		maps.DeleteFunc(gates, func(_ string, g profiles.Gate) bool { return g.NotInScheduler && name == "kube-scheduler" })
		run := func(arg string) string {
			out, _, err := program(filepath.Join(bin, name)).run(t.Context(), append([]string{"-v=1", arg}, stop...)...)
			if err != nil {
				t.Fatal(err)
			}
			return out
		}
		// A program logs its flags only once it has taken its gates.
		if out := run(gatesArg(gates, func(g profiles.Gate) bool { return g.Default })); !loggedFlag.MatchString(out) {
			t.Errorf("%s refuses the table's gates at their defaults:\n%s", name, out)
		}
		locked := matches(lockedGate, run(gatesArg(gates, func(g profiles.Gate) bool { return !g.Default })))
		for gate := range gates {
			if gates[gate].Locked != slices.Contains(locked, gate) {
				t.Errorf("%s disagrees that %s has locked=%t", name, gate, gates[gate].Locked)
			}
		}
		listed := matches(inHelp, run("--help"))
		if len(listed) == 0 {
			t.Errorf("the help of %s lists no gates", name)
		}
		for _, gate := range listed {
			if _, ok := gates[gate]; !ok {
				t.Errorf("the table lacks %s, a gate of %s", gate, name)
			}
		}
	}
}

// loadConfig returns what a real kubelet says about a config.
func loadConfig(t *testing.T, bin string, config map[string]any) string {
	t.Helper()
	config["apiVersion"], config["kind"] = "kubelet.config.k8s.io/v1beta1", "KubeletConfiguration"
	data, err := json.Marshal(config)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	file := filepath.Join(dir, "config.json")
	if err := os.WriteFile(file, data, 0o600); err != nil {
		t.Fatal(err)
	}
	out, _, err := program(filepath.Join(bin, "kubelet")).run(t.Context(), append(stoppers(dir)["kubelet"], "--config="+file)...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// sample returns a value for a path with every setting below it. Each struct also gets those of the
// strangers that the table does not give it, with a value that no type can take.
func sample(settings map[string]profiles.Type, path string, strangers []string) any {
	switch settings[path] {
	case "list":
		return []any{sample(settings, path+"[]", strangers)}
	case "map":
		return map[string]any{"memory": sample(settings, path+"{}", strangers)}
	case "struct", "":
		prefix := strings.TrimPrefix(path+".", ".")
		fields := map[string]any{}
		for _, name := range strangers {
			fields[name] = json.RawMessage("[[[]]]")
		}
		for child := range settings {
			if name, ok := strings.CutPrefix(child, prefix); ok && !strings.ContainsAny(name, ".[{") {
				fields[name] = sample(settings, child, strangers)
			}
		}
		return fields
	}
	if strings.HasSuffix(path, ".timeAdded") {
		return "2026-01-01T00:00:00Z"
	}
	return map[profiles.Type]any{
		"string": "text", "bool": true, "duration": "1s", "durationOrInt": "1s", "quantity": "1Mi", "float": 0.5,
		"int32": -1 << 31, "int64": -1 << 40, "uint32": 1<<32 - 1, "uint64": 1 << 40,
	}[settings[path]]
}

func TestKubeletSettingsMatchTheBinary(t *testing.T) {
	t.Parallel()
	bin, tables := binaries(t, "REKINDLE_KUBE_BIN", "kubernetes", "kubelet")
	settings := tables.Settings.Entries
	// The sample's one gate is the first thing that the kubelet refuses after it has decoded the file.
	const decoded = "unrecognized feature gate: memory"

	out := loadConfig(t, bin, sample(settings, "", nil).(map[string]any))
	if !strings.Contains(out, decoded) || strings.Contains(out, "unknown field") {
		t.Errorf("the kubelet does not take every setting in the table:\n%s", out)
	}

	// Every field that the kubelet can decode has its tag somewhere in the binary.
	binary, err := os.ReadFile(filepath.Join(bin, "kubelet"))
	if err != nil {
		t.Fatal(err)
	}
	tags := map[string]bool{}
	for _, m := range regexp.MustCompile(`json:"(\w+)`).FindAllSubmatch(binary, -1) {
		tags[string(m[1])] = true
	}
	strangers := slices.Collect(maps.Keys(tags))
	if out := loadConfig(t, bin, sample(settings, "", strangers).(map[string]any)); !strings.Contains(out, decoded) {
		t.Errorf("the kubelet has a setting that the table lacks:\n%.2000s", out)
	}

	// The same config does find a gap.
	gap := maps.Clone(settings)
	delete(gap, "authentication.webhook.cacheTTL")
	if out := loadConfig(t, bin, sample(gap, "", strangers).(map[string]any)); !strings.Contains(out, "authentication.webhook.cacheTTL") {
		t.Errorf("a setting missing from the table went unnoticed:\n%.2000s", out)
	}
}
