package parts

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
)

const prometheusVersion = "2.34.0"

var metricsServer = program{
	name:     "metrics-server",
	module:   "sigs.k8s.io/metrics-server",
	binaries: map[string]string{"metrics-server": "sigs.k8s.io/metrics-server/cmd/metrics-server"},
}

// Promtool returns the path of Prometheus' checker of rules.
func Promtool(ctx context.Context) (string, error) { return unpacked(ctx, "prometheus", "promtool") }

// Prometheus returns an image archive of conda-forge's build, since Debian's cannot discover Kubernetes.
func Prometheus(ctx context.Context) (string, error) {
	dir, err := cached("prometheus-"+prometheusVersion, func(dir string) error {
		if err := fromCondaForge(ctx, dir, []string{"prometheus"}, "prometheus="+prometheusVersion); err != nil {
			return err
		}
		return WriteImage(dir, "lab.invalid/prometheus:1", filepath.Join(dir, "prometheus"))
	})
	return filepath.Join(dir, "prometheus.tar"), err
}

// MetricsServer returns a folder that holds metrics-server.tar, an image of a local build, and components.yaml, the
// manifest of its release as its own kustomization makes it.
func MetricsServer(ctx context.Context) (string, error) {
	built, err := metricsServer.build(ctx)
	if err != nil {
		return "", err
	}
	kubernetes, err := Kubernetes(ctx, KubernetesVersion)
	if err != nil {
		return "", err
	}
	return cached(filepath.Base(built)+"-release", func(dir string) error {
		module, err := metricsServer.moduleDir(ctx)
		if err != nil {
			return err
		}
		return errors.Join(WriteImage(dir, "lab.invalid/metrics-server:1", filepath.Join(built, "metrics-server")),
			run(exec.CommandContext(ctx, filepath.Join(kubernetes, "kubectl"), "kustomize", "--output", filepath.Join(dir, "components.yaml"),
				filepath.Join(module, "manifests", "overlays", "release"))))
	})
}
