//go:build e2e

package keep

import (
	"flag"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

var name = flag.String("name", "", "the release's folder in internal/testkit/releases/testdata")

const nodes = `
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24, os: flatcar}
  - {name: w-1, address: 192.0.2.21/24, os: debian, labels: {example.com/rack: a}}
  - {name: w-2, address: 192.0.2.22/24}
pools:
  - {name: burst, ranges: [192.0.2.128/28]}
`

// gather runs in the operator's folder. $1 is the release's folder.
const gather = `mkdir "$1" "$1/operator" "$1/disks"
gzip -9n <snapshot.db >"$1/snapshot.gz"
cp -r --parents cluster.yaml cluster.secrets cluster.lock credentials/oncall.json out/index.json out/nodes out/pools out/armed/*.json \
	out/artifacts/` + plan.PreloadName + ` "$1/operator"`

// pack writes a tar archive of a node's plans and state files.
const pack = `cd /; { find ` + plan.StateDir + ` ` + plan.EtcdDir + ` ` + plan.RunDir + ` \
	-name '*.json' -o -name '*.plan' -o -path '*.json.d/*' 2>/dev/null || true
ls /var/lib/containerd/rekindle-*.json ` + plan.FetchEnvPath + ` ` + plan.EnvelopePath + ` \
	` + plan.RootCAPath + ` ` + plan.IdentityPath + `; } | cut -c2- | tar -cf - -T -`

func TestKeep(t *testing.T) {
	checkout, err := parts.Checkout()
	if err != nil || *name == "" {
		t.Fatal("run make keep-release NAME=... in a checkout")
	}
	dir := filepath.Join(checkout, "internal", "testkit", "releases", "testdata", *name)

	c := scenario.New(t, nodes)
	c.Boot("cp-1", "w-1")
	clone := scenario.Clone{Machine: "burst-525400000001", Pool: "burst", OS: lab.Flatcar, MAC: "52:54:00:00:00:01", Address: "192.0.2.131"}
	c.BootClones(clone)
	c.Joined("cp-1", "w-1")
	c.Ready(clone.Machine)
	c.Rekindle("remove", "w-2", "--yes")
	c.Undeclare("w-2")
	c.Rekindle("credential", "oncall", "--role", "reader")
	c.Rekindle("credential", "leaver", "--role", "operator")
	c.Rekindle("credential", "--revoke", "leaver")
	c.Rekindle("rotate", "encryption-key", "--yes")
	c.Edit(`defaults: {files: [{path: /etc/motd, content: changed}], ntp: [192.0.2.123]}`)
	c.Edit(`maintenance: {window: "00:00-23:59"}`)
	c.Apply(0)
	// The lab's Flatcar has no updater, so this patch ends at once.
	c.Says("status", "cp-1: warning: it was not patched in its last window")
	c.Generate()
	c.Rekindle("snapshot", "snapshot.db")
	armed := arming.New("a disk", time.Now().Add(time.Hour))
	c.Must(armed.Boot(armed.Target, netip.MustParseAddr("192.0.2.21"), time.Now()))
	c.Must(arming.In(filepath.Join(c.Site.Dir, "out")).Put("w-1", armed))

	operator := exec.CommandContext(t.Context(), "sh", "-ec", gather, "sh", dir)
	operator.Dir, operator.Stderr = c.Site.Dir, os.Stderr
	c.Must(operator.Run())
	for _, node := range append(c.Names(), clone.Machine) {
		disk := filepath.Join(dir, "disks", node)
		c.Must(os.Mkdir(disk, 0o755))
		from, to := c.Machine(node).Command(t.Context(), "sh", "-ec", pack), exec.CommandContext(t.Context(), "tar", "-xf", "-", "-C", disk)
		to.Stdin, err = from.StdoutPipe()
		c.Must(err)
		c.Must(from.Start())
		c.Must(to.Run())
		c.Must(from.Wait())
	}
}
