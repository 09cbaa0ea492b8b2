package encode_test

import (
	"encoding/base64"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	ignition "github.com/coreos/ignition/v2/config/v3_4"
	"github.com/coreos/ignition/v2/config/v3_4/types"
	"github.com/vincent-petithory/dataurl"
	"sigs.k8s.io/yaml"

	"github.com/rekindle-k8s/rekindle/generator/internal/encode"
	"github.com/rekindle-k8s/rekindle/generator/internal/load"
	"github.com/rekindle-k8s/rekindle/generator/internal/planner"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

var newSecrets = sync.OnceValues(func() (*pki.Secrets, error) { return pki.NewSecrets("golden", time.Now()) })

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster loads testdata/cluster.yaml, with one more entry in its defaults.
func cluster(t testing.TB, defaults string) *spec.Cluster {
	t.Helper()
	text, err := os.ReadFile("testdata/cluster.yaml")
	check(t, err)
	loaded, found := load.Parse("cluster.yaml", []byte(strings.Replace(string(text), "defaults:\n", "defaults:\n  "+defaults+"\n", 1)))
	if found.HasErrors() {
		t.Fatal(found)
	}
	return loaded.Cluster
}

// inputs plans a cluster. Its nodes are named after their OS.
func inputs(t testing.TB, c *spec.Cluster) map[string]encode.Input {
	t.Helper()
	if found := append(planner.Check(c), encode.Check(c)...); found.HasErrors() {
		t.Fatal(found)
	}
	secrets, err := newSecrets()
	check(t, err)
	root, err := secrets.Root()
	check(t, err)
	p, err := planner.New(c, planner.Inputs{Secrets: secrets, Firstboot: map[spec.Arch]string{spec.AMD64: "amd64-digest", spec.ARM64: "arm64-digest"}})
	check(t, err)
	all := map[string]encode.Input{}
	for _, n := range c.Nodes {
		planned, err := p.Node(n, 1)
		check(t, err)
		sealed, err := plan.Seal(root, planned.Plan, 1, planned.Firstboot)
		check(t, err)
		all[n.Name] = encode.Input{Plan: planned.Plan, Secrets: planned.Secrets, Envelope: sealed}
	}
	return all
}

func config(t testing.TB, in encode.Input) map[string][]byte {
	t.Helper()
	files, err := encode.Config(in)
	check(t, err)
	return files
}

// parseIgnition is what a machine does first. A warning fails the test too.
func parseIgnition(t *testing.T, text []byte) types.Config {
	t.Helper()
	parsed, report, err := ignition.Parse(text)
	if err != nil || len(report.Entries) > 0 {
		t.Fatalf("Ignition says %v: %s", err, report)
	}
	return parsed
}

type userData struct {
	WriteFiles []struct{ Path, Permissions, Encoding, Content string } `json:"write_files"`
	RunCmd     [][]string
	SSHKeys    []string `json:"ssh_authorized_keys"`
	Timezone   string
}

// parseUserData reads YAML 1.1, as cloud-init does.
func parseUserData(t *testing.T, text []byte) userData {
	t.Helper()
	var data userData
	check(t, yaml.Unmarshal(text, &data))
	return data
}

type written struct {
	mode    fs.FileMode
	content string
}

// disk returns the files and units that a config of either format leaves on a machine.
func disk(t *testing.T, files map[string][]byte) map[string]written {
	t.Helper()
	all := map[string]written{}
	if text, ok := files[encode.IgnitionFile]; ok {
		parsed := parseIgnition(t, text)
		for _, f := range parsed.Storage.Files {
			url, err := dataurl.DecodeString(*f.Contents.Source)
			check(t, err)
			all[f.Path] = written{fs.FileMode(*f.Mode), string(url.Data)}
			if !*f.Overwrite {
				t.Errorf("an image that has %s would not boot", f.Path)
			}
		}
		for _, u := range parsed.Systemd.Units {
			if u.Contents != nil {
				all[plan.Unit{Name: u.Name}.Path()] = written{0o644, *u.Contents}
			}
		}
		return all
	}
	for _, f := range parseUserData(t, files[encode.UserDataFile]).WriteFiles {
		mode, err := strconv.ParseUint(f.Permissions, 8, 32)
		check(t, err)
		content := []byte(f.Content)
		if f.Encoding == "b64" {
			content, err = base64.StdEncoding.DecodeString(f.Content)
			check(t, err)
		}
		all[f.Path] = written{fs.FileMode(mode), string(content)}
	}
	return all
}
