//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/deliver/fetch"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/profiles"
)

const airGapped = `
artifacts:
  url: http://192.0.2.1:8082
nodes:
  - {name: cp-1, roles: [control-plane, worker], address: 192.0.2.11/24, os: flatcar}
  - {name: w-1, address: 192.0.2.21/24, os: debian, kubelet: {config: {imageMinimumGCAge: 1s}}}
`

// TestAirGap fetches, loses every upstream, and builds a cluster from what was fetched.
func TestAirGap(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	c := scenario.New(t, airGapped)
	// The lab's own pins go.
	c.Must(os.Remove(filepath.Join(c.Site.Dir, "cluster.lock")))
	c.Rekindle("lock", "--afresh")
	ctx := t.Context()
	artifacts := filepath.Join(c.Site.Dir, "out", "artifacts")
	template := filepath.Join(c.Site.Dir, "template")

	registry := c.Mirror("_default", lab.RegistryHost)
	images, err := parts.Images(ctx)
	c.Must(err)
	push := func(archive, repository, tag string) {
		t.Helper()
		c.Must(registry.Push(ctx, filepath.Join(images, parts.ImagesDir, archive), repository, tag))
	}
	release := parts.Profile(parts.KubernetesVersion)
	push("pause.tar", "pause", release.Pause)
	push("coredns.tar", "coredns/coredns", "v"+release.CoreDNS)
	push("netpol.tar", scenario.EnforcerRepository, "v"+profiles.EnforcerVersion)
	// As with real images, the index names more than is bundled.
	c.Must(registry.PushIndex(ctx, map[string]string{
		runtime.GOARCH: filepath.Join(images, parts.ImagesDir, "workload.tar"), "386": filepath.Join(images, parts.ImagesDir, "pause.tar"),
	}, "workload", "1"))
	c.Edit(fmt.Sprintf("artifacts: {offline: true, images: [%q, %q]}", parts.WorkloadImage, scenario.AddonImage))

	c.Check("offline configs need the pins", func(c *scenario.Cluster) {
		c.Refuses("generate", "artifacts.offline", "rekindle fetch")
	})

	c.Step("fetch resumes, and pins all", func(c *scenario.Cluster) {
		var cut, resumed atomic.Bool
		c.Lab.Artifacts.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/kubelet") {
				if resumed.Store(r.Header.Get("Range") != ""); !cut.Swap(true) {
					w = &cutWriter{ResponseWriter: w, left: 1 << 20}
				}
			}
			next.ServeHTTP(w, r)
		})
		var report struct{ Items []fetch.Item }
		c.Must(json.Unmarshal([]byte(c.Rekindle("fetch", "--json", "--mirror", lab.MirrorURL)), &report))
		lock, err := os.ReadFile(filepath.Join(c.Site.Dir, "cluster.lock"))
		c.Must(err)
		var size int64
		for _, item := range report.Items {
			c.Must(scenario.Contains(string(lock), item.Name, item.SHA256))
			size += item.Size
		}
		c.Logf("fetched %d files and images, %s", len(report.Items), fetch.Size(size))
		if !resumed.Load() {
			c.T.Error("the kubelet's download did not go on where it was cut")
		}
	})

	c.Check("a tag that moves is an error", func(c *scenario.Cluster) {
		push("pause.tar", "addon", "1")
		c.Refuses("fetch --mirror "+lab.MirrorURL, scenario.AddonImage, "changed upstream")
	})

	c.Must(c.Lab.Artifacts.Stop())
	registry.Close()
	c.Edit("registries: null")
	c.Rekindle("generate")

	serve := c.Background("serve")
	// Lab machines carry image archives of their own, which would hide a lack of the bundled ones.
	image := func(c *scenario.Cluster, name string, layers ...string) {
		c.T.Helper()
		n, err := c.Site.Node(name)
		c.Must(err)
		c.Must(c.Site.Image(ctx, n, c.Site.Config(name), layers...))
		c.Must(os.RemoveAll(c.Machine(name).Path(plan.ImagesDir)))
	}
	const ctr = "PATH=$PATH:/opt/bin:/usr/local/bin ctr --namespace k8s.io "

	c.Step("the cluster forms and runs a bundled image", func(c *scenario.Cluster) {
		image(c, "cp-1")
		c.Boot("cp-1")
		c.Joined("cp-1")
		c.Deploy("web", 1, "cp-1")
		c.Reaches("web", "web")
	})

	c.Check("another image is not looked for upstream", func(c *scenario.Cluster) {
		c.Kubectl("run", "stranger", "--image", "lab.invalid/stranger:1")
		c.Within(time.Minute, "its pull fails", func(ctx context.Context) error {
			out, err := c.TryKubectl(ctx, "get", "events", "--field-selector", "involvedObject.name=stranger")
			return errors.Join(err, scenario.Contains(out, "Failed to pull", "no resolve hosts"))
		})
		c.Kubectl("delete", "pod", "stranger", "--wait=false")
	})

	c.Step("a template holds nothing of the cluster", func(c *scenario.Cluster) {
		said, err := c.Lab.Preload(ctx, template, lab.Debian, "http://192.0.2.1:8082")
		c.Must(err)
		c.Logf("preload said:\n%s", said)
		c.Must(filepath.WalkDir(template, func(path string, e fs.DirEntry, err error) error {
			if err != nil || !e.Type().IsRegular() {
				return err
			}
			if info, err := e.Info(); err != nil || info.Size() > 1<<20 {
				return err // programs and layers, which match their digests
			}
			content, err := os.ReadFile(path)
			for _, mark := range []string{"-----BEGIN", "cp-1", "192.0.2."} {
				if strings.Contains(string(content), mark) && !strings.Contains(path, "/snapshots/") && !strings.Contains(path, "/sha256/") {
					c.T.Errorf("%s holds %q", path, mark)
				}
			}
			return err
		}))
		if said, err := c.Lab.Preload(ctx, c.Machine("cp-1").Path("/"), lab.Flatcar, artifacts); err == nil {
			c.T.Errorf("it baked a node's disk: %s", said)
		} else {
			c.Must(scenario.Contains(said, "has been a node"))
		}
		_, err = c.Lab.Preload(ctx, template+"-cp", lab.Flatcar, artifacts)
		c.Must(err)
	})

	serve.Interrupt()

	c.Step("a baked template joins with no artifact server", func(c *scenario.Cluster) {
		image(c, "w-1", template)
		// Were anything imported or unpacked again, it would have to come from these archives.
		c.Must(os.RemoveAll(c.Machine("w-1").Path(plan.CacheDir)))
		unpacked, _ := filepath.Glob(filepath.Join(template, "var/lib/containerd/*.overlayfs/snapshots/*"))
		if len(unpacked) != 5 {
			c.T.Errorf("of the one layer each of pause, CoreDNS, the enforcer, the workload and the add-on, these are unpacked: %v", unpacked)
		}
		c.Boot("w-1")
		c.Joined("w-1")
		c.Deploy("baked", 1, "w-1")
		c.Reaches("baked", "web")
	})

	c.Check("bundled images outlast the kubelet's collection", func(c *scenario.Cluster) {
		const loose = "lab.invalid/loose:1"
		c.Must(parts.WriteImage(c.Machine("w-1").Path("/root"), loose, c.Machine("w-1").Path("/bin/true")))
		c.Exec("w-1", ctr+"images import --local /root/true.tar")
		// A kubelet that believes its disk to be full drops every unused image at once.
		c.Kubectl("delete", "deployment", "baked")
		c.Exec("w-1", `sed -i '/imagefs.available/s/0%/99.9%/' /etc/kubernetes/kubelet-config.yaml; systemctl restart kubelet`)
		c.Within(90*time.Second, "an image that is not bundled is collected", func(ctx context.Context) error {
			out, err := c.Machine("w-1").Exec(ctx, ctr+"images list --quiet")
			if err == nil && strings.Contains(out, loose) {
				return errors.New("it is still there")
			}
			return err
		})
		c.Must(scenario.Contains(c.Exec("w-1", ctr+"images list --quiet"), scenario.AddonImage, parts.WorkloadImage))
	})

	c.Step("a control plane behind a blocked port founds nothing", func(c *scenario.Cluster) {
		image(c, "cp-1", template+"-cp")
		port := c.Machine("cp-1").Port()
		forward := c.Drop(fmt.Sprintf("iifname %q", port), fmt.Sprintf("oifname %q", port))
		c.Boot("cp-1")
		journal := func(ctx context.Context) string {
			text, _ := c.Machine("cp-1").Journal(ctx, "--unit="+plan.FirstbootUnit)
			return text
		}
		c.Within(time.Minute, "cp-1 waits for its network", func(ctx context.Context) error {
			return scenario.Contains(journal(ctx), "a working network", "192.0.2.1")
		})
		blank := func(context.Context) error {
			if _, err := os.Stat(c.Machine("cp-1").Path(plan.EtcdDataDir + "/member")); err == nil {
				return errors.New("it has founded a cluster")
			}
			return nil
		}
		c.Throughout(4*time.Second, "cp-1 stays blank", blank)
		forward()
		c.Waits("cp-1", nodeapi.StepEtcd, "w-1 remembers")
		c.Must(blank(ctx))
	})
}

// cutWriter drops the connection after some bytes of the body.
type cutWriter struct {
	http.ResponseWriter
	left int
}

func (w *cutWriter) Write(p []byte) (int, error) {
	if w.left -= len(p); w.left < 0 {
		panic(http.ErrAbortHandler)
	}
	return w.ResponseWriter.Write(p)
}
