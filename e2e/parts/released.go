package parts

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/profiles"
)

// The Kubernetes releases that the lab builds from source. Scenarios run the first unless they say
// otherwise, and the second is for upgrades.
const (
	KubernetesVersion         = "1.37.2"
	PreviousKubernetesVersion = "1.36.3"
)

// The two oldest releases that Rekindle supports. The lab takes their published builds.
const (
	OldestKubernetesVersion = "1.33.4"
	OldKubernetesVersion    = "1.34.3"
)

// RelabelledKubernetesVersion is the minor release after OldKubernetesVersion. The lab serves that one's
// programs under its name, for scenarios in which only Rekindle's own counting of releases matters.
const RelabelledKubernetesVersion = "1.35.0"

// Profile returns the versions that Rekindle pairs with one of those releases.
func Profile(kubernetesVersion string) profiles.Release {
	minor, _ := strconv.Atoi(strings.Split(kubernetesVersion, ".")[1]) // the lab's own constants
	release, _ := profiles.Kubernetes(minor)
	return release
}

const linterVersion = "2.12.2"

var kubernetesBinaries = []string{
	"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet", "kubectl", "kubeadm",
}

// Kubernetes returns a folder that holds a release's binaries, kubectl among them. A published
// build also has kubeadm.
func Kubernetes(ctx context.Context, version string) (string, error) {
	if version == KubernetesVersion || version == PreviousKubernetesVersion {
		return kubernetes.at(version).build(ctx)
	}
	return cached("kubernetes-"+version, func(dir string) error {
		if version == RelabelledKubernetesVersion {
			return relabel(ctx, dir)
		}
		if hasMicromamba() {
			return fromCondaForge(ctx, dir, kubernetesBinaries,
				"kubernetes-server="+version, "kubernetes-node="+version, "kubernetes-client="+version)
		}
		for _, name := range kubernetesBinaries {
			if err := download(ctx, "https://"+kubernetesPath(version, runtime.GOARCH, name), filepath.Join(dir, name)); err != nil {
				return err
			}
		}
		return nil
	})
}

func relabel(ctx context.Context, dir string) error {
	old, err := Kubernetes(ctx, OldKubernetesVersion)
	for _, name := range kubernetesBinaries {
		if err == nil {
			err = os.Link(filepath.Join(old, name), filepath.Join(dir, name))
		}
	}
	return err
}

// Linter returns a folder that holds golangci-lint.
func Linter(ctx context.Context) (string, error) {
	return cached("golangci-lint-"+linterVersion, func(dir string) error {
		if hasMicromamba() {
			return fromCondaForge(ctx, dir, []string{"golangci-lint"}, "golangci-lint="+linterVersion)
		}
		cmd := exec.CommandContext(ctx, "go", "install", "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v"+linterVersion)
		cmd.Env = append(os.Environ(), "GOBIN="+dir)
		return run(cmd)
	})
}

func kubernetesPath(version, arch, name string) string {
	return "dl.k8s.io/release/v" + version + "/bin/linux/" + arch + "/" + name
}

func hasMicromamba() bool {
	_, err := exec.LookPath("micromamba")
	return err == nil
}

func fromCondaForge(ctx context.Context, dir string, binaries []string, packages ...string) error {
	prefix := filepath.Join(dir, "prefix")
	args := []string{"create", "--yes", "--quiet", "--no-deps", "--prefix", prefix, "--channel", "conda-forge"}
	if err := run(exec.CommandContext(ctx, "micromamba", append(args, packages...)...)); err != nil {
		return err
	}
	for _, name := range binaries {
		if err := os.Rename(filepath.Join(prefix, "bin", name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return os.RemoveAll(prefix)
}

// download saves a program and checks it against the .sha256 file beside it.
func download(ctx context.Context, url, path string) error {
	var want strings.Builder
	if err := get(ctx, url+".sha256", &want); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	defer f.Close()
	hash := sha256.New()
	if err := get(ctx, url, io.MultiWriter(f, hash)); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != strings.TrimSpace(want.String()) {
		return fmt.Errorf("%s has the digest %s, but its checksum file says %s", url, got, want.String())
	}
	return f.Close()
}

func get(ctx context.Context, url string, w io.Writer) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, resp.Status)
	}
	_, err = io.Copy(w, resp.Body)
	return err
}
