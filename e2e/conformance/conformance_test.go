//go:build e2e

package conformance

import (
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

var (
	focus = flag.String("specs", ".", "a regular expression for the specs to run")
	procs = flag.Int("procs", 8, "how many specs run at a time, of those that may")
)

// One worker is behind the router, so that both kinds of route carry traffic.
const cluster = `
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24}
  - {name: w-1, address: 192.0.2.21/24}
  - {name: w-2, address: 198.51.100.22/24}
`

func TestConformance(t *testing.T) {
	ctx := t.Context()
	programs, images, err := parts.Conformance(ctx)
	if err != nil {
		t.Fatal(err)
	}
	c := scenario.NewBaked(t, cluster)
	startsOnThisRelease(c)
	pullsFromTheLab(c, filepath.Join(images, parts.ImagesDir, "conformance.tar"))
	for _, n := range c.Site.Nodes() {
		c.Must(c.Site.Image(ctx, n, c.Site.Config(n.Name), images))
	}
	c.Boot(c.Names()...)
	c.Joined()
	c.Says("doctor", "no faults")

	checkout, err := parts.Checkout()
	c.Must(err)
	kubernetes, err := parts.Kubernetes(ctx, parts.KubernetesVersion)
	c.Must(err)
	reports := filepath.Join(checkout, "e2e", "logs", "conformance")
	c.Must(os.MkdirAll(reports, 0o755))
	log, err := os.Create(filepath.Join(reports, "e2e.log"))
	c.Must(err)
	defer log.Close()
	args := []string{
		"--procs=" + strconv.Itoa(*procs), "--label-filter=" + label, "--focus=" + *focus, "--no-color", "--silence-skips", "--timeout=3h",
		"--output-dir=" + reports, "--junit-report=junit.xml", "--json-report=report.json",
	}
	for spec := range leftOut {
		args = append(args, "--skip="+regexp.QuoteMeta(spec))
	}
	suite := c.Lab.Command(ctx, filepath.Join(programs, "ginkgo"), append(args, filepath.Join(programs, "e2e.test"), "--",
		"--provider=skeleton", "--num-nodes=2", "--disable-log-dump", "--kubeconfig="+c.Kubeconfig(), "--kubectl-path="+filepath.Join(kubernetes, "kubectl"))...)
	// kubectl keeps its cache in the home folder.
	suite.Dir, suite.Env, suite.Stdout, suite.Stderr = c.Site.Dir, append(suite.Env, "HOME="+c.Site.Dir), log, log
	c.Logf("the suite writes to %s", log.Name())
	ended := suite.Run()

	report, err := os.ReadFile(filepath.Join(reports, "report.json"))
	c.Must(err)
	result, err := tally(report, regexp.MustCompile(*focus))
	c.Must(err)
	c.Must(os.WriteFile(filepath.Join(reports, "summary.txt"), []byte(result.String()), 0o644))
	if ended != nil || len(result.failed) > 0 || result.passed == 0 {
		t.Errorf("%d specs passed and %d failed: %v", result.passed, len(result.failed), ended)
	}
	c.Says("doctor", "no faults")
}

// pullsFromTheLab has the lab's registry stand in for every other, since some specs insist on a pull, and some pull what does not exist.
func pullsFromTheLab(c *scenario.Cluster, archive string) {
	c.T.Helper()
	registry, err := c.Lab.StartRegistry(c.T.Context())
	c.Must(err)
	c.T.Cleanup(registry.Close)
	c.Must(registry.PushAll(c.T.Context(), archive))
	const dir = "/etc/containerd/certs.d/_default/"
	login := base64.StdEncoding.EncodeToString([]byte(lab.RegistryUser + ":" + lab.RegistryPassword))
	hosts := fmt.Sprintf("server = %q\nca = %q\n[header]\nauthorization = %q\n", "https://"+lab.RegistryHost, dir+"ca.crt", "Basic "+login)
	c.Edit(fmt.Sprintf("defaults: {files: [{path: %shosts.toml, content: %q}, {path: %[1]sca.crt, content: %[3]q}]}", dir, hosts, registry.CAPEM))
	c.Generate()
}

// startsOnThisRelease requires that the lab runs the release that a new user gets.
func startsOnThisRelease(c *scenario.Cluster) {
	c.T.Helper()
	starter := c.Site.Command(c.T.Context(), "init")
	starter.Dir = c.T.TempDir()
	c.Must(starter.Run())
	file, err := os.ReadFile(filepath.Join(starter.Dir, "cluster.yaml"))
	c.Must(err)
	// The file names a minor release, whose profile has the patch.
	release := parts.Profile(parts.KubernetesVersion)
	c.Must(scenario.Contains(string(file), fmt.Sprintf(`version: "1.%d"`, release.Minor)))
	if chosen := fmt.Sprintf("1.%d.%d", release.Minor, release.Patch); chosen != parts.KubernetesVersion {
		c.T.Fatalf("a new user gets %s, and the lab has %s", chosen, parts.KubernetesVersion)
	}
}
