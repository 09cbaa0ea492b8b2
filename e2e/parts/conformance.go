package parts

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

//go:embed conformance.sh
var conformanceScript string

// suiteImage is a local stand-in for one of the suite's images. Its layers are conformance.sh's.
type suiteImage struct {
	layers, entrypoint, cmd []string
}

// suiteImages are by the last part of their repository's name.
var suiteImages = map[string]suiteImage{
	"busybox":           {[]string{"shell"}, nil, []string{"sh"}},
	"nonewprivs":        {[]string{"shell", "nnp"}, nil, []string{"nnp"}},
	"sample-apiserver":  {[]string{"shell", "apiserver"}, []string{"/sample-apiserver"}, nil},
	"etcd":              {[]string{"shell", "etcd"}, nil, []string{"etcd"}},
	"glibc-dns-testing": {[]string{"tools"}, nil, []string{"bash"}},
	"nginx":             {[]string{"tools", "nginx"}, nil, []string{"nginx", "-c", "/etc/nginx.conf"}},
	"agnhost":           {[]string{"tools", "agnhost"}, []string{"/agnhost"}, []string{"pause"}},
	"kitten":            {[]string{"tools", "agnhost", "kitten"}, []string{"/agnhost"}, []string{"test-webserver"}},
	"nautilus":          {[]string{"tools", "agnhost", "nautilus"}, []string{"/agnhost"}, []string{"test-webserver"}},
}

// Conformance returns a folder that holds ginkgo and e2e.test, the suite of KubernetesVersion, and a file-system layer
// that has its images in ImagesDir. Making that needs root.
func Conformance(ctx context.Context) (programs, layer string, err error) {
	suite := kubernetes.at(KubernetesVersion)
	programs, err = cached("conformance-"+KubernetesVersion, func(dir string) error {
		suite.binaries = map[string]string{"e2e.test": "k8s.io/kubernetes/test/e2e"}
		if err := suite.compile(ctx, dir, "test", "-c", "-vet=off"); err != nil {
			return err
		}
		suite.binaries = map[string]string{
			"ginkgo": "github.com/onsi/ginkgo/v2/ginkgo", "sample-apiserver": "k8s.io/sample-apiserver",
			"agnhost": "k8s.io/kubernetes/test/images/agnhost", "nonewprivs": "k8s.io/kubernetes/test/images/nonewprivs",
		}
		return suite.compile(ctx, dir, "build")
	})
	if err != nil {
		return "", "", err
	}
	layer, err = cached("conformance-images-"+fingerprint(programs, conformanceScript, fmt.Sprint(suiteImages)), func(dir string) error {
		work, archive := filepath.Join(dir, "work"), filepath.Join(dir, ImagesDir, "conformance.tar")
		if err := errors.Join(os.Mkdir(work, 0o755), os.MkdirAll(filepath.Dir(archive), 0o755)); err != nil {
			return err
		}
		if err := suiteLayers(ctx, work, programs); err != nil {
			return err
		}
		names, err := exec.CommandContext(ctx, filepath.Join(programs, "e2e.test"), "--list-images").Output()
		if err != nil {
			return fmt.Errorf("listing the suite's images: %w", err)
		}
		if err := describeSuiteImages(work, strings.Fields(string(names))); err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, "sh", "-ec", `cd "$1"; tar -cf "$2" *; rm -r "$1"`, "sh", work, archive))
	})
	return programs, layer, err
}

func suiteLayers(ctx context.Context, dir, programs string) error {
	shell := []string{"bash", "busybox"}
	tools := append([]string{"bind9-dnsutils", "curl", "iproute2", "libc-bin", "netcat-openbsd", "nginx", "socat"}, shell...)
	for name, packages := range map[string][]string{"shell": shell, "tools": tools} {
		if err := bootstrap(ctx, "--variant=extract", include(packages...), "bookworm", filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	etcd, err := Etcd(ctx)
	if err != nil {
		return err
	}
	module, err := kubernetes.at(KubernetesVersion).moduleDir(ctx)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "sh", "-ec", conformanceScript, "conformance.sh", programs, etcd, filepath.Join(module, "test", "images"))
	cmd.Dir = dir
	return run(cmd)
}

// describeSuiteImages adds to a folder of layers what makes it a Docker archive, with those of the names that are public.
func describeSuiteImages(dir string, names []string) error {
	var manifests []imageManifest
	for repository, image := range suiteImages {
		manifest := imageManifest{Config: repository + ".json", RepoTags: slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			return !strings.HasPrefix(name, "registry.k8s.io/") || !strings.Contains(name, "/"+repository+":")
		})}
		if len(manifest.RepoTags) == 0 {
			return fmt.Errorf("the suite has no image %s", repository)
		}
		config := imageConfig{Architecture: runtime.GOARCH, OS: "linux"}
		config.Config.Entrypoint, config.Config.Cmd = image.entrypoint, image.cmd
		config.Config.Env = []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
		config.RootFS.Type = "layers"
		for _, layer := range image.layers {
			sum, err := digest(filepath.Join(dir, layer+".tar"))
			if err != nil {
				return err
			}
			manifest.Layers, config.RootFS.DiffIDs = append(manifest.Layers, layer+".tar"), append(config.RootFS.DiffIDs, "sha256:"+sum)
		}
		if err := writeJSON(filepath.Join(dir, manifest.Config), config); err != nil {
			return err
		}
		manifests = append(manifests, manifest)
	}
	return writeJSON(filepath.Join(dir, "manifest.json"), manifests)
}

func writeJSON[T imageConfig | []imageManifest](path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}
