package operator

import (
	"crypto/ed25519"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

// An Operation is one thing that operators do. It need not leave the cluster well.
type Operation struct {
	Name     string
	Possible func() bool
	Play     func()
}

// Operations returns every kind.
func (o *Operator) Operations() []Operation {
	c, always := o.c, func() bool { return true }
	planes := func(least, most int) func() bool {
		return func() bool { return len(c.ControlPlanes()) >= least && len(c.ControlPlanes()) <= most }
	}
	return []Operation{
		{"change", always, o.change},
		{"label", always, o.label},
		{"bad-change", always, o.badChange},
		{"bad-manifest", always, o.badManifest},
		{"new-key", always, o.newKey},
		{"new-os", always, o.newOS},
		{"upgrade", func() bool { return c.Site.KubernetesVersion() != parts.KubernetesVersion }, o.upgrade},
		{"add", func() bool { return len(c.Names()) < 5 }, o.add},
		{"remove", func() bool { return len(c.Names()) > 3 && len(o.spare()) > 0 }, o.remove},
		{"promote", func() bool { return planes(1, 3)() && len(o.workers()) > 1 }, func() { o.setRoles(pick(o, o.workers()), "[control-plane]") }},
		{"demote", planes(3, 9), func() { o.setRoles(pick(o, c.ControlPlanes()), "null") }},
		{"rename", always, o.rename},
		{"move", always, o.move},
		{"reimage", always, func() { o.reimageFromEarlier(pick(o, c.Names()), o.random.IntN) }},
		{"first-config", always, func() { o.reimageFromEarlier(pick(o, c.ControlPlanes()), func(int) int { return 0 }) }},
		{"wipe-majority", planes(3, 3), o.wipeMajority},
		{"power-off", always, func() { c.PowerOff(pick(o, c.Names())) }},
		{"reboot", always, func() { o.attempt("reboot", pick(o, c.Names()), "--yes") }},
		{"reset", always, func() { o.attempt("reset", pick(o, c.Names()), "--yes") }},
		{"generate", always, func() { o.attempt("generate") }},
		{"lose-lock", always, func() { c.Must(os.Remove(filepath.Join(c.Site.Dir, "cluster.lock"))) }},
		{"rotate", always, o.rotate},
		{"snapshot", always, o.snapshot},
		{"restore", func() bool { return len(o.backups) > 0 }, o.restore},
	}
}

// publish does one of the things that people do after an edit.
func (o *Operator) publish() {
	switch o.random.IntN(4) {
	case 0: // nothing
	case 1:
		o.attempt("generate")
	default:
		o.attempt("apply", "--yes")
	}
}

func (o *Operator) change() {
	o.c.Edit(fmt.Sprintf(`defaults: {files: [{path: /etc/setting, content: "%d"}]}`, o.fresh()))
	if o.attempt("apply", "--yes") {
		o.c.Must(o.judge.Configured(o.c.T.Context()))
	}
}

func (o *Operator) label() {
	o.c.Edit(fmt.Sprintf(`nodes: [{name: %s, labels: {rack: r%d}}]`, pick(o, o.c.Names()), o.fresh()))
	o.publish()
}

func (o *Operator) badChange() {
	name := pick(o, o.c.Names())
	o.c.Edit(fmt.Sprintf(`nodes: [{name: %s, units: [{name: broken.service, content: "[Service]\nExecStart=/bin/false\n[Install]\nWantedBy=multi-user.target\n"}]}]`, name))
	o.putBack = func() { o.c.Edit(fmt.Sprintf("nodes: [{name: %s, units: null}]", name)) }
	if o.attempt("apply", "--yes") {
		o.c.T.Fatal("a unit that fails was applied")
	}
}

func (o *Operator) badManifest() {
	o.c.WriteFile("bad.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: lost, namespace: nowhere}}\n")
	o.c.Edit("manifests: [bad.yaml]")
	if o.attempt("apply", "--yes") {
		o.c.T.Fatal("an object without its namespace was applied")
	}
	o.c.Edit("manifests: null")
}

// newOS is a change that only a reimage brings.
func (o *Operator) newOS() {
	o.c.Edit(fmt.Sprintf("nodes: [{name: %s, osVersion: 4000.0.%d}]", pick(o, o.c.Names()), o.fresh()))
	o.publish()
}

// newKey also gives the node another DNS server, which takes a drain.
func (o *Operator) newKey() {
	seed := fmt.Appendf(nil, "%032d", o.fresh())
	key, err := ssh.NewPublicKey(ed25519.NewKeyFromSeed(seed).Public())
	o.c.Must(err)
	o.c.Edit(fmt.Sprintf("nodes: [{name: %s, dns: [192.0.2.%d], sshKeys: [%s]}]", pick(o, o.c.Names()), 200+o.fresh()%50, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))))
	o.publish()
}

func (o *Operator) upgrade() {
	o.c.Edit("kubernetes: {version: " + parts.KubernetesVersion + "}")
	o.c.Must(o.c.Site.ServeRelease(o.c.T.Context()))
	o.attempt("apply", "--yes")
	o.generate()
	o.c.Bake()
}

// add may bring back a name that was removed.
func (o *Operator) add() {
	name := pick(o, []string{"a", "d", fmt.Sprint("n", o.fresh())})
	if slices.Contains(o.c.Names(), name) {
		name = fmt.Sprint("n", o.fresh())
	}
	roles := "null"
	if len(o.c.ControlPlanes()) < 3 {
		roles = "[control-plane]"
	}
	o.c.Edit(fmt.Sprintf("nodes: [{name: %s, address: %s, roles: %s}]", name, o.freshAddress(), roles))
	o.reimage(name)
}

func (o *Operator) remove() {
	name := pick(o, o.spare())
	switch o.random.IntN(3) {
	case 0:
		o.attempt("remove", name, "--yes", fmt.Sprint("--wipe=", o.random.IntN(2) == 0))
		o.c.Undeclare(name)
	case 1:
		o.c.Undeclare(name)
		o.publish()
	default:
		o.c.PowerOff(name)
		o.c.Undeclare(name)
	}
}

func (o *Operator) setRoles(name, roles string) {
	o.c.Edit(fmt.Sprintf("nodes: [{name: %s, roles: %s}]", name, roles))
	o.publish()
	o.reimage(name)
}

// movable leaves out two control planes, of which generate lets neither change.
func (o *Operator) movable() string {
	if len(o.c.ControlPlanes()) < 3 {
		return pick(o, o.workers())
	}
	return pick(o, o.c.Names())
}

func (o *Operator) rename() {
	node, err := o.c.Site.Node(o.movable())
	o.c.Must(err)
	name, roles := fmt.Sprint("n", o.fresh()), "null"
	if node.Roles != nil {
		roles = fmt.Sprint(node.Roles)
	}
	o.c.Undeclare(node.Name)
	o.c.Edit(fmt.Sprintf("nodes: [{name: %s, address: %s/24, roles: %s}]", name, node.Address, roles))
	o.publish()
	o.c.PowerOff(node.Name)
	o.reimage(name)
}

func (o *Operator) move() {
	name := o.movable()
	o.c.Edit(fmt.Sprintf("nodes: [{name: %s, address: %s}]", name, o.freshAddress()))
	if o.publish(); o.random.IntN(3) > 0 {
		o.reimage(name)
	}
}

// reimageFromEarlier leaves out the configs whose address has passed to another node.
func (o *Operator) reimageFromEarlier(name string, choose func(n int) int) {
	configs := slices.DeleteFunc(slices.Clone(o.configs[name]), func(config scenario.Config) bool {
		return slices.ContainsFunc(o.c.Site.Nodes(), func(n lab.Node) bool { return n.Name != name && n.Address == config.Node.Address })
	})
	i := choose(len(configs))
	o.c.Logf("%s gets config %d of %d", name, i+1, len(configs))
	o.wipe(func() { o.c.ReimageFrom(configs[i]) })
	delete(o.imaged, name)
}

func (o *Operator) wipeMajority() {
	survivor := pick(o, o.c.ControlPlanes())
	o.generate()
	o.judge.Writer.Paused(func() {
		o.c.Reimage(slices.DeleteFunc(o.c.ControlPlanes(), func(name string) bool { return name == survivor })...)
	})
}

// rotate may stop after a phase, which leaves the rest to doctor's advice.
func (o *Operator) rotate() {
	o.attempt("rotate", pick(o, []string{"encryption-key", "service-account", "ca", "--all"}), "--yes", "--until", pick(o, []string{"trust", "drop"}))
}

func (o *Operator) snapshot() {
	if b := (backup{fmt.Sprint(o.fresh(), ".db"), o.judge.Writer.Mark()}); o.attempt("snapshot", b.file) {
		o.backups = append(o.backups, b)
	}
}

func (o *Operator) restore() {
	i := o.random.IntN(len(o.backups))
	args := []string{"recover", "--snapshot", o.backups[i].file, "--yes"}
	o.judge.Writer.Paused(func() {
		if !o.attempt(args...) {
			o.insist(args...)
		}
		o.judge.Writer.Excuse(o.backups[i].mark)
	})
	o.backups = o.backups[:i+1] // the later ones are of another history
}
