package generator_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func TestAManifestThatPodSecurityWouldRejectIsNamed(t *testing.T) {
	const (
		pod    = "{containers: [{name: a, image: a}], volumes: [{name: keys, hostPath: {path: /etc}}]}"
		agent  = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent, namespace: %s}, spec: {template: {spec: " + pod + "}}}\n"
		lax    = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: mine, labels: {pod-security.kubernetes.io/enforce: privileged}}}\n"
		plain  = "{apiVersion: v1, kind: Pod, metadata: {name: plain}, spec: {containers: [{name: a, image: a}]}}"
		hourly = "{apiVersion: batch/v1, kind: CronJob, metadata: {name: hourly}, spec: {jobTemplate: {spec: {template: {spec: " + pod + "}}}}}"
	)
	mine := fmt.Sprintf(agent, "mine")
	for name, row := range map[string]struct{ settings, manifest, want string }{
		"a hostPath":               {"", mine, "addon.yaml:1:1: error: Pod Security would reject the pods of the DaemonSet agent, for hostPath volumes"},
		"in a CronJob":             {"", hourly, "CronJob hourly"},
		"in kube-system":           {"", fmt.Sprintf(agent, "kube-system"), ""},
		"in a labelled namespace":  {"", mine + lax, ""},
		"with the level off":       {"podSecurity: privileged", mine, ""},
		"another group's kind":     {"", strings.Replace(mine, "apps/v1", "example.com/v1", 1), ""},
		"a plain pod":              {"", plain, ""},
		"that, when restricted":    {"podSecurity: restricted", plain, "Pod plain, for allowPrivilegeEscalation"},
		"an admission config":      {"apiServer: {args: [disable-admission-plugins=PodSecurity]}", mine, "warning: with this argument kubernetes.podSecurity has no effect"},
		"an issuer that is no URL": {"apiServer: {args: [service-account-issuer=https://a:port]}", plain, "does not start with this issuer"},
		"the nodes as admins":      {"adminGroup: 'rekindle:nodes'", plain, "cannot be the administrators' group"},
	} {
		dir := t.TempDir()
		must.Do(os.WriteFile(filepath.Join(dir, "addon.yaml"), []byte(row.manifest), 0o600))
		_, found := generator.Parse(filepath.Join(dir, "cluster.yaml"), []byte(`apiVersion: rekindle/v1
kind: Cluster
name: demo
manifests: [addon.yaml]
nodes: [{name: a, os: flatcar, roles: [control-plane, worker], address: 192.0.2.1}]
kubernetes:
  version: "1.37"
  `+row.settings))
		if got := fmt.Sprint([]generator.Finding(found)); len(found) > 1 || (len(found) == 0) != (row.want == "") || !strings.Contains(got, row.want) {
			t.Errorf("%s: got %s, want %q", name, got, row.want)
		}
	}
}
