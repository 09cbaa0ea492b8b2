package releases

import (
	"bytes"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	ignition "github.com/coreos/ignition/v2/config/v3_4"
	"github.com/vincent-petithory/dataurl"
	"go.yaml.in/yaml/v4"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
)

// A machine may be reimaged from a stored config among nodes that have new ones.
func TestStoredConfigsHoldAPlanAndTheSecretsOfNewOnes(t *testing.T) {
	Each(t, func(t *testing.T, dir string) {
		w, out := open(t, dir), filepath.Join(dir, "operator", workspace.OutputName)
		configs := []string{"nodes/cp-1/config.ign", "nodes/w-1/user-data"}
		stored := map[string]map[string]string{}
		for _, name := range configs {
			stored[name] = filesOf(t, Read(t, out, name))
			if _, _, err := plan.Unseal(w.Root.Trust, []byte(stored[name][plan.EnvelopePath])); err != nil {
				t.Errorf("the plan in %s: %v", name, err)
			}
			maps.DeleteFunc(stored[name], func(path, _ string) bool { return !strings.HasPrefix(path, plan.SecretsDir) })
		}
		if _, err := w.Generate(out, later); err != nil {
			t.Fatal(err)
		}
		for name, secrets := range stored {
			if secrets[plan.IdentityPath] == "" {
				t.Errorf("%s holds no identity", name)
			}
			now := filesOf(t, Read(t, out, name))
			for path, content := range secrets {
				if now[path] != content {
					t.Errorf("%s in %s has changed", path, name)
				}
			}
		}
	})
}

var later = generator.Inputs{Firstboot: func(string) ([]byte, error) { return []byte("a later firstboot"), nil }}

func filesOf(t *testing.T, config []byte) map[string]string {
	t.Helper()
	files := map[string]string{}
	if bytes.HasPrefix(config, []byte("#cloud-config")) {
		var parsed struct {
			Files []struct{ Path, Content string } `yaml:"write_files"`
		}
		if err := yaml.Unmarshal(config, &parsed); err != nil {
			t.Fatal(err)
		}
		for _, f := range parsed.Files {
			files[f.Path] = f.Content
		}
		return files
	}
	parsed, _, err := ignition.Parse(config)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range parsed.Storage.Files {
		content, err := dataurl.DecodeString(*f.Contents.Source)
		if err != nil {
			t.Fatal(err)
		}
		files[f.Path] = string(content.Data)
	}
	return files
}
