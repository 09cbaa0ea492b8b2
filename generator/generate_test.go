package generator_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

var secrets = sync.OnceValues(func() (*pki.Secrets, error) {
	s, err := pki.NewSecrets("test", time.Now())
	if err == nil {
		s.Cluster = "" // as init leaves them, so that they suit any cluster file
	}
	return s, err
})

func inputs(t testing.TB, lock generator.Lock) generator.Inputs {
	t.Helper()
	s, err := secrets()
	if err != nil {
		t.Fatal(err)
	}
	firstboot := func(arch string) ([]byte, error) { return []byte("firstboot for " + arch), nil }
	return generator.Inputs{Secrets: s, Lock: lock, Firstboot: firstboot, Version: "test"}
}

func example(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("../examples", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func parse(t testing.TB, text string) *generator.Cluster {
	t.Helper()
	cluster, findings := generator.Parse("../examples/cluster.yaml", []byte(text))
	if cluster == nil {
		t.Fatal(findings)
	}
	return cluster
}

// generate also sends the new lock through its file, as every real run does.
func generate(t testing.TB, text string, lock generator.Lock) *generator.Output {
	t.Helper()
	out, err := generator.Generate(parse(t, text), inputs(t, lock))
	if err != nil {
		t.Fatal(err)
	}
	data, err := out.Lock.Marshal()
	if err == nil {
		out.Lock, err = generator.ParseLock(data)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// edit replaces pairs of old and new text.
func edit(t testing.TB, text string, pairs ...string) string {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("the file has no %q", pair[0])
		}
		text = strings.ReplaceAll(text, pair[0], pair[1])
	}
	return text
}

// changedNodes names the nodes of after whose files differ, and checks that their serials tell.
func changedNodes(t *testing.T, before, after *generator.Output) string {
	t.Helper()
	var names []string
	for _, n := range after.Index.Nodes {
		want := before.Lock.Nodes[n.Name].Serial
		if slices.ContainsFunc(slices.Collect(maps.Keys(n.Files)), func(path string) bool { return !bytes.Equal(before.Files[path], after.Files[path]) }) {
			names = append(names, n.Name)
			want++
		}
		if n.Serial != want {
			t.Errorf("%s has serial %d, want %d", n.Name, n.Serial, want)
		}
	}
	return strings.Join(names, " ")
}

func TestExamplesGenerateTheSameBytesEveryTime(t *testing.T) {
	for _, name := range []string{"REGISTRY_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY"} {
		t.Setenv(name, "hunter2")
	}
	for _, name := range []string{"minimal.yaml", "single-node.yaml", "full.yaml"} {
		t.Run(name, func(t *testing.T) {
			first := generate(t, example(t, name), generator.Lock{})
			for _, lock := range []generator.Lock{{}, first.Lock} {
				if again := generate(t, example(t, name), lock); !reflect.DeepEqual(first, again) {
					t.Error("a second run differs")
				}
			}
			for _, n := range first.Index.Nodes {
				if len(first.Files[n.Config]) == 0 || string(first.Files[first.Index.Firstboot[n.Arch]]) != "firstboot for "+n.Arch {
					t.Errorf("the index names no config or firstboot for %s", n.Name)
				}
			}
		})
	}
}

func TestOutlinesNeedNoKeys(t *testing.T) {
	t.Setenv("KEY", "hunter2")
	text := example(t, "minimal.yaml") + "etcd: {snapshots: {s3: {endpoint: 'https://s3.test', bucket: backups, accessKey: env:KEY, secretKey: env:KEY}}}\n"
	out := generate(t, text, generator.Lock{})
	secrets := inputs(t, out.Lock).Secrets
	outlines := must.Get(generator.Outlines(parse(t, text), must.Get(secrets.Public()), out.Lock))
	edited := must.Get(generator.Outlines(parse(t, text+"pki: {certLifetime: 100h}\n"), secrets, out.Lock))
	for name, sealed := range out.Plans {
		p := must.Get(plan.Open(must.Get(secrets.Trust()), sealed))
		if bytes.Contains(sealed, []byte("hunter2")) != p.Node.Has(pki.Etcd) {
			t.Errorf("whether %s has the bucket's keys does not go by its roles", name)
		}
		if s := out.Summaries[name]; s.Ref != p.Ref || s.Versions != p.Plan.Versions() || !slices.Equal(s.Addresses, p.Node.Addresses) {
			t.Errorf("the summary of %s is %+v", name, s)
		}
		if got := p.Plan.Outline(p.Envelope.Firstboot); got != outlines[name] || got == edited[name] {
			t.Errorf("%s has the outline %s; the cluster file's is %s, and %s after an edit", name, got, outlines[name], edited[name])
		}
	}
}

func TestASerialRisesOnlyWithTheNodesOwnPlan(t *testing.T) {
	minimal := example(t, "minimal.yaml")
	before := generate(t, minimal, generator.Lock{})
	lines := strings.SplitAfter(minimal, "\n")
	slices.Reverse(lines[len(lines)-6:])
	for name, c := range map[string]struct{ text, changed string }{
		"a new worker":           {minimal + "  - {name: w-3, address: 192.0.2.23}\n", "w-3"},
		"nodes in another order": {strings.Join(lines, ""), ""},
		"one node's label":       {edit(t, minimal, "name: w-2", "name: w-2, labels: {a: b}"), "w-2"},
		"one node's MAC":         {edit(t, minimal, "00:21", "00:31"), "w-1"},
		"an API server flag":     {edit(t, minimal, "  version:", "  apiServer: {args: {v: 2}}\n  version:"), "cp-1 cp-2 cp-3"},
		"the release":            {edit(t, minimal, "1.37.2", "1.37.3"), "cp-1 cp-2 cp-3 w-1 w-2"},
	} {
		t.Run(name, func(t *testing.T) {
			if changed := changedNodes(t, before, generate(t, c.text, before.Lock)); changed != c.changed {
				t.Errorf("changed %q, want %q", changed, c.changed)
			}
		})
	}
	t.Run("another version of rekindle with the same firstboot", func(t *testing.T) {
		in := inputs(t, before.Lock)
		in.Version = "newer"
		after, err := generator.Generate(parse(t, minimal), in)
		if err != nil || changedNodes(t, before, after) != "" || after.Lock.Rekindle != "newer" {
			t.Errorf("a config changed, or the version was not recorded: %v", err)
		}
	})
}

func TestARemovedNameGetsANewIdentity(t *testing.T) {
	minimal := example(t, "minimal.yaml")
	without := edit(t, minimal, "  - {name: w-1", "#")
	first := generate(t, minimal, generator.Lock{})
	expect := func(out *generator.Output, generation, serial int) {
		t.Helper()
		if n := out.Lock.Nodes["w-1"]; n.Generation != generation || n.Serial != serial || n.Removed {
			t.Errorf("w-1 is %+v, want generation %d and serial %d", n, generation, serial)
		}
	}

	removed := first.Lock.WithRemoved("w-1", 1)
	stayed := generate(t, minimal, removed)
	expect(stayed, 2, 2)
	if changed := changedNodes(t, first, stayed); changed != "w-1" {
		t.Errorf("changed %q", changed)
	}
	expect(generate(t, minimal, stayed.Lock), 2, 2)
	expect(generate(t, minimal, stayed.Lock.WithRemoved("w-1", 1)), 2, 2)
	expect(generate(t, minimal, generate(t, without, removed).Lock), 2, 2)

	// Without a tombstone the old identity still works, so a name deleted by mistake keeps it.
	expect(generate(t, minimal, generate(t, without, first.Lock).Lock), 1, 2)
	expect(first, 1, 1)
}

func TestEtcdNodesMustKeepAMajorityOfTheLocks(t *testing.T) {
	// Each of the members is a name and the last part of an address.
	file := func(members string) string {
		text := edit(t, example(t, "single-node.yaml"), "  - {name: solo", "#")
		for _, m := range strings.Fields(members) {
			text += fmt.Sprintf("  - {name: %s, roles: [control-plane, worker], address: 192.0.2.%s, os: debian}\n", m[:1], m[1:])
		}
		return text
	}
	for name, c := range map[string]struct {
		before, removed, after string
		allowed                bool
	}{
		"one grows to three":        {"a1", "", "a1 b2 c3", true},
		"one of three replaced":     {"a1 b2 c3", "", "a1 b2 d4", true},
		"five shrink to three":      {"a1 b2 c3 d4 e5", "", "a1 b2 c3", true},
		"two of three replaced":     {"a1 b2 c3", "", "a1 d4 e5", false},
		"two of three moved":        {"a1 b2 c3", "", "a1 b4 c5", false},
		"the only one renamed":      {"a1", "", "b1", false},
		"half kept":                 {"a1 b2", "", "a1", false},
		"half kept after a removal": {"a1 b2", "b", "a1", true},
	} {
		t.Run(name, func(t *testing.T) {
			lock := generate(t, file(c.before), generator.Lock{}).Lock
			if c.removed != "" {
				lock = lock.WithRemoved(c.removed, 1)
			}
			_, err := generator.Generate(parse(t, file(c.after)), inputs(t, lock))
			if _, refused := errors.AsType[generator.Findings](err); c.allowed && err != nil || !c.allowed && !refused {
				t.Errorf("allowed = %t, got %v", c.allowed, err)
			}
		})
	}
}

func TestPinsAndTheEpochSurviveGenerating(t *testing.T) {
	first := generate(t, example(t, "single-node.yaml"), generator.Lock{})
	url, sum := first.Index.Downloads[0].URL, strings.Repeat("ab", 32)
	first.Lock.Artifacts[url], first.Lock.Epoch = sum, 3
	out := generate(t, example(t, "single-node.yaml"), first.Lock)
	if out.Lock.Epoch != 3 || out.Lock.Artifacts[url] != sum || out.Index.Downloads[0].SHA256 != sum || !bytes.Contains(out.Files["nodes/solo/user-data"], []byte(sum)) {
		t.Errorf("lock %+v, downloads %+v", out.Lock, out.Index.Downloads)
	}
}

func TestALockFileIsReadWholeOrRefused(t *testing.T) {
	data, err := generate(t, example(t, "single-node.yaml"), generator.Lock{}).Lock.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	text := string(data)
	if _, err := generator.ParseLock([]byte("\ufeff" + edit(t, text, "\n", "\r\n"))); err != nil {
		t.Errorf("as checked out on Windows: %v", err)
	}
	for name, c := range map[string]struct{ text, says string }{
		"empty":         {"", "damaged"},
		"cut short":     {text[:len(text)/2], "damaged"},
		"newer format":  {edit(t, text, `"format": 2`, `"format": 3`), "newer rekindle"},
		"unknown field": {edit(t, text, `"epoch"`, `"era"`), "era"},
		"bad digest":    {edit(t, text, `"artifacts": {}`, `"artifacts": {"u": "sha256:00"}`), "64 hex digits"},
		"no generation": {edit(t, text, `"generation": 1`, `"generation": 0`), "solo"},
	} {
		if _, err := generator.ParseLock([]byte(c.text)); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: want an error with %q, got %v", name, c.says, err)
		}
	}
}

func TestFilesAsPeopleSaveThemGiveTheSameBytes(t *testing.T) {
	clean := edit(t, example(t, "minimal.yaml"), "00:22", "00:2a",
		"defaults:\n", "artifacts:\n  url: http://192.0.2.1:8080/artifacts\ndefaults:\n",
		"  os: flatcar\n", "  os: flatcar\n  files:\n    - path: /etc/motd\n      content: |\n        Grüße 🔥\n        two\n")
	utf16In := func(order binary.AppendByteOrder, text string) string {
		var data []byte
		for _, unit := range utf16.Encode([]rune(text)) {
			data = order.AppendUint16(data, unit)
		}
		return string(data)
	}
	crlf := edit(t, clean, "\n", "\r\n")
	want := generate(t, clean, generator.Lock{})
	for name, text := range map[string]string{
		"BOM":                      "\ufeff" + clean,
		"CRLF":                     crlf,
		"CR":                       edit(t, clean, "\n", "\r"),
		"UTF-16 from PowerShell":   utf16In(binary.LittleEndian, "\ufeff"+crlf),
		"UTF-16, big-endian":       utf16In(binary.BigEndian, "\ufeff"+clean),
		"document markers":         "---\n" + clean + "...\n",
		"an empty last document":   clean + "---\n",
		"no last line break":       strings.TrimSpace(clean),
		"anchors and merge keys":   "x-cp: &cp {roles: [control-plane], os: flatcar}\n" + edit(t, clean, "roles: [control-plane]", "<<: *cp"),
		"MAC with dashes":          edit(t, clean, `"52:54:00:00:00:2a"`, "52-54-00-00-00-2A"),
		"unquoted MAC of digits":   edit(t, clean, `"52:54:00:00:00:11"`, "52:54:00:00:00:11"),
		"capitals in names":        edit(t, clean, "name: cp-1", "name: CP-1", "name: demo", "name: Demo"),
		"one value for a list":     edit(t, clean, "[192.0.2.1]", "192.0.2.1", "[control-plane]", "control-plane"),
		"v before the version":     edit(t, clean, "1.37.2", "v1.37.2"),
		"slash after the URL":      edit(t, clean, "/artifacts", "/artifacts/"),
		"keys with nothing in":     clean + "network:\nmanifests: []\nregistries: {}\n",
		"the default mode, as 644": edit(t, clean, "      content:", "      mode: 644\n      content:"),
	} {
		t.Run(name, func(t *testing.T) {
			if !reflect.DeepEqual(generate(t, text, generator.Lock{}), want) {
				t.Error("the output differs from the clean file's")
			}
		})
	}
}

func withWorkers(t testing.TB, count int) string {
	var text strings.Builder
	text.WriteString(edit(t, example(t, "minimal.yaml"), "nodes:\n", "network: {pods: 10.128.0.0/9}\nnodes:\n"))
	for i := range count {
		fmt.Fprintf(&text, "  - {name: n-%d, address: 198.18.%d.%d, os: %s}\n", i, i/256, i%256, []string{"flatcar", "debian"}[i%2])
	}
	return text.String()
}

func TestNoConfigGrowsWithTheCluster(t *testing.T) {
	small := generate(t, withWorkers(t, 0), generator.Lock{})
	large := generate(t, withWorkers(t, 40), small.Lock)
	for path, data := range small.Files {
		if !bytes.Equal(large.Files[path], data) {
			t.Errorf("adding workers changed %s", path)
		}
	}
}

func TestAFileThatIsWrongAllOverStillFails(t *testing.T) {
	var text strings.Builder
	text.WriteString(withWorkers(t, 0))
	for i := range 600 {
		fmt.Fprintf(&text, "  - {name: n-%d, address: 198.18.%d.%d, mtu: 9000}\n", i, i/256, i%256)
	}
	cluster, findings := generator.Parse("cluster.yaml", []byte(text.String()+"last: 1\n"))
	if last := findings[len(findings)-1]; cluster != nil || len(findings) != 501 || last.Severity != generator.Error || !strings.Contains(last.Cause, "101 more") {
		t.Errorf("%d findings, the last: %v", len(findings), last)
	}
}

func BenchmarkGenerate(b *testing.B) {
	for _, workers := range []int{100, 1000} {
		text, in := withWorkers(b, workers), inputs(b, generator.Lock{})
		b.Run(fmt.Sprint(workers), func(b *testing.B) {
			for b.Loop() {
				if _, err := generator.Generate(parse(b, text), in); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// FuzzGenerate holds validation to its promise: a file that passes it generates.
func FuzzGenerate(f *testing.F) {
	f.Add(example(f, "single-node.yaml"))
	f.Add(edit(f, example(f, "full.yaml"), "env:REGISTRY_PASSWORD", "file:files/issue", "env:S3_ACCESS_KEY", "file:files/issue", "env:S3_SECRET_KEY", "file:files/issue"))
	f.Fuzz(func(t *testing.T, text string) {
		cluster, findings := generator.Parse("../examples/cluster.yaml", []byte(text))
		if (cluster == nil) != findings.HasErrors() {
			t.Fatalf("cluster %v, findings %v", cluster, findings)
		}
		if cluster == nil {
			return
		}
		_, err := generator.Generate(cluster, inputs(t, generator.Lock{}))
		if _, passwordMissing := errors.AsType[generator.Findings](err); err != nil && !passwordMissing {
			t.Fatal(err)
		}
	})
}
