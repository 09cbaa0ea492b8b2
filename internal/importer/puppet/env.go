package puppet

import (
	"regexp"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// envNames maps the module's parameters to the variables that kubetool fills them from.
var envNames = map[string]string{
	"os":                   "OS",
	"kubernetes_version":   "VERSION",
	"cni_provider":         "CNI_PROVIDER",
	"etcd_initial_cluster": "ETCD_INITIAL_CLUSTER",
}

var (
	envMarker = regexp.MustCompile(`(?m)^[ \t]*(export +)?(ETCD_INITIAL_CLUSTER|CNI_PROVIDER)[ \t]*=`)
	envLine   = regexp.MustCompile(`^(?:export +)?([A-Za-z_]\w*)[ \t]*(?:=[ \t]*(?:"([^"]*)"|'([^']*)'|(.*?))(?:[ \t]+#.*)?)?$`)
)

func isEnv(f source.File) bool { return envMarker.MatchString(f.Text) && !hieraKey.MatchString(f.Text) }

func readEnv(f source.File) (*source.Value, error) {
	env := &source.Value{Kind: source.Map, Pos: f.At(1)}
	for i, line := range strings.Split(f.Text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		m := envLine.FindStringSubmatch(line)
		if m == nil {
			return nil, f.At(i + 1).Errorf("a variable was expected; write NAME=VALUE")
		}
		env.Put(m[1], &source.Value{Kind: source.String, Raw: m[2] + m[3] + m[4], Pos: f.At(i + 1)})
	}
	return env, nil
}
