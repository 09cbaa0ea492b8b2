//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// TestLiveSettings changes, with no reimage, what a config sets up on the first boot.
func TestLiveSettings(t *testing.T) {
	daemons, err := parts.Daemons(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	leaver, newcomer := newSSHKey(t), newSSHKey(t)
	const debian = `roles: [control-plane], os: debian, packages: [lab-app], files: [` + labSources + `]`
	c := scenario.NewBaked(t, `
defaults: {sshKeys: ["`+leaver.public+`"], dns: [192.0.2.53], units: [{name: ssh.service}]}
nodes:
  - {name: cp-1, address: 192.0.2.11/24, `+debian+`}
  - {name: cp-2, address: 192.0.2.12/24, `+debian+`}
  - {name: cp-3, address: 192.0.2.13/24, `+debian+`}
  - {name: w-1, address: 192.0.2.21/24, os: flatcar}
  - {name: w-2, address: 192.0.2.22/24, os: fedora-coreos}
`)
	repository := c.Repository("lab-app")
	for _, n := range c.Site.Nodes() {
		c.Must(c.Site.Image(t.Context(), n, c.Site.Config(n.Name), daemons))
	}
	firstDay := []scenario.Config{c.KeepConfig("cp-1"), c.KeepConfig("w-1")}
	c.Boot(c.Names()...)
	c.Joined()
	// No cluster ever answers these two, so they let their keys in by themselves.
	alone := c.Another(`
defaults: {sshKeys: ["` + leaver.public + `"], units: [{name: ssh.service}]}
artifacts: {url: "http://192.0.2.1:1"}
nodes: [{name: a, roles: [control-plane], address: 192.0.2.41/24, os: debian}, {name: b, address: 192.0.2.42/24}]
`)
	for _, n := range alone.Site.Nodes() {
		c.Must(alone.Site.Image(t.Context(), n, alone.Site.Config(n.Name), daemons))
	}
	alone.Boot("a", "b")
	onlyOpens := func(c *scenario.Cluster, key, other sshKey) {
		c.T.Helper()
		for _, login := range []string{"debian@192.0.2.11", "core@192.0.2.21", "core@192.0.2.22"} {
			c.Within(30*time.Second, "one key logs in as "+login, func(ctx context.Context) error { return key.login(ctx, c, login) })
			if err := other.login(c.T.Context(), c, login); err == nil || !strings.Contains(err.Error(), "Permission denied") {
				c.T.Errorf("the other key gets this from %s: %v", login, err)
			}
		}
	}
	hasSettings := func(c *scenario.Cluster) {
		c.T.Helper()
		for _, name := range []string{"cp-1", "w-1", "w-2"} {
			c.Eventually(name+" has the new DNS server alone", func(ctx context.Context) error {
				_, err := c.Machine(name).Exec(ctx, `test "$(grep nameserver `+plan.ResolvConfPath+`)" = "nameserver 192.0.2.54"; resolvectl dns eth0 | grep ': 192.0.2.54$'`)
				return err
			})
		}
		c.Eventually("chronyd asks the new server alone", func(ctx context.Context) error {
			_, err := c.Machine("w-1").Exec(ctx, `test "$(chronyc -c sources | cut -d, -f3)" = 192.0.2.123`)
			return err
		})
		c.Exec("cp-1", "! systemctl is-active chrony")
	}

	c.Step("apply changes the keys, the servers and a unit of the image", func(c *scenario.Cluster) {
		onlyOpens(c, leaver, newcomer)
		boots := bootIDs(c)
		c.Edit(`defaults: {sshKeys: ["` + newcomer.public + `"], dns: [192.0.2.54], ntp: [192.0.2.123], units: [{name: ssh.service}, {name: chrony.service, roles: [worker]}]}`)
		c.Apply(0, "rollout 1 is done")
		onlyOpens(c, newcomer, leaver)
		hasSettings(c)
		c.Exec("cp-1", "! grep -r "+strings.Fields(leaver.public)[1]+" /root/.ssh /home")
		if fmt.Sprint(bootIDs(c)) != fmt.Sprint(boots) {
			c.T.Error("a machine has rebooted")
		}
	})

	c.Step("neither a first day's config nor a boot brings the old ones back", func(c *scenario.Cluster) {
		for _, config := range firstDay {
			c.Must(c.Site.Image(c.T.Context(), config.Node, config.Dir, daemons))
		}
		c.PowerOff("w-2")
		heal := c.Partition("cp-1", "w-1")
		c.Boot("cp-1", "w-1", "w-2")
		for _, login := range []string{"debian@192.0.2.11", "core@192.0.2.21"} {
			c.Eventually("the old key is refused before the cluster has been heard", func(ctx context.Context) error {
				err := leaver.login(ctx, c, login)
				if err == nil {
					c.T.Fatal("it logs in as", login)
				}
				return scenario.Contains(err.Error(), "Permission denied")
			})
		}
		heal()
		c.RunPlan(2, "cp-1", "w-1", "w-2")
		onlyOpens(c, newcomer, leaver)
		hasSettings(c)
	})

	c.Step("nor does the plan of a node that was dead when a key was taken out", func(c *scenario.Cluster) {
		third, config := newSSHKey(c.T), firstDay[1]
		c.PowerOff("w-1")
		c.Edit(`defaults: {sshKeys: ["` + third.public + `"]}`)
		c.Apply(0)
		c.Must(c.Site.Image(c.T.Context(), config.Node, config.Dir, daemons))
		c.Boot("w-1")
		c.Eventually("the new key logs in, and the old one never has", func(ctx context.Context) error {
			if newcomer.login(ctx, c, "core@192.0.2.21") == nil {
				c.T.Fatal("the key that was taken out logs in")
			}
			return third.login(ctx, c, "core@192.0.2.21")
		})
		c.RunPlan(3, "w-1")
		c.Rekindle("wait", "--for", "rollout")
	})

	c.Check("runc goes to another release and back", func(c *scenario.Cluster) {
		mirror, other, err := parts.OtherRunc(c.T.Context())
		c.Must(err)
		c.Lab.Artifacts.Add(mirror)
		for i, version := range []string{other, parts.Profile(parts.KubernetesVersion).Runc} {
			c.Edit([]string{"versions: {runc: " + other + "}", "versions: null"}[i])
			before := c.Invocations("w-1")
			c.Apply(0, "runc", version)
			c.Must(scenario.Contains(c.Exec("w-1", "/opt/bin/runc --version"), "runc version "+version))
			c.Deploy(fmt.Sprint("web-", i), 1, "w-1")
			c.Restarted(before)
		}
	})

	c.Step("a window's turns keep quorum", func(c *scenario.Cluster) {
		planes := c.ControlPlanes()
		c.Publish(repository, scenario.Package{Name: "lab-app", Version: 2, Script: "touch /run/reboot-required"})
		boots, client, writer := bootIDs(c), c.UseAPI(), c.Write(planes...)
		c.Edit(windowFromNow())
		c.Apply(0)
		c.Within(3*scenario.Patience, "every control plane has its update, and has rebooted", func(ctx context.Context) (failed error) {
			for _, name := range planes {
				status, err := c.Status(ctx, name)
				if err == nil && (status.BootID == boots[name] || status.Patch.Phase != "ended") {
					err = fmt.Errorf("%s has %+v", name, status.Patch)
				}
				failed = errors.Join(failed, err)
			}
			return failed
		})
		// Two etcd members down at once would last for a whole boot.
		if gap := client.Gap(); gap > 6*time.Second {
			c.T.Errorf("the API was away for %s", gap)
		}
		for _, name := range planes {
			c.Exec(name, "grep -x 2 /var/lib/lab-app.configured")
		}
		c.Intact(writer, planes...)
		if cordoned := cordoned(c); cordoned != "" {
			c.T.Errorf("%s are cordoned", cordoned)
		}
		// The lab's Flatcar has no updater, and must not pass for up to date.
		c.Says("status", "w-1: warning: it was not patched in its last window", "update_engine_client")
	})

	c.Check("a machine that cannot even get firstboot can be logged in to", func(c *scenario.Cluster) {
		for _, login := range []string{"debian@192.0.2.41", "core@192.0.2.42"} {
			c.Eventually("the config's key logs in as "+login, func(ctx context.Context) error { return leaver.login(ctx, c, login) })
		}
	})
}

// An sshKey is a pair that the real ssh uses.
type sshKey struct{ path, public string }

func newSSHKey(t *testing.T) sshKey {
	path := filepath.Join(t.TempDir(), "key")
	failed := exec.CommandContext(t.Context(), "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", path).Run()
	public, err := os.ReadFile(path + ".pub")
	if err := errors.Join(failed, err); err != nil {
		t.Fatal(err)
	}
	return sshKey{path, strings.TrimSpace(string(public))}
}

func (k sshKey) login(ctx context.Context, c *scenario.Cluster, login string) error {
	said, err := c.Lab.Command(ctx, "ssh", "-F", "none", "-i", k.path, "-o", "IdentitiesOnly=yes", "-o", "IdentityAgent=none", "-o", "BatchMode=yes",
		"-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null", login, "true").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, said)
	}
	return nil
}
