package netboot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Install is what a netboot of an armed node would do.
type Install struct {
	Node string
	// System is the OS, and its version if that is known.
	System string
	// Target names the disk that is wiped, and its machine.
	Target string
	MACs   []string
	// EtcdDisk is zero unless one is declared. The node need not be using it yet.
	EtcdDisk plan.DiskSelector
	// Disks names the disk that is wiped and those that must not be, as the installer is told them.
	Disks plan.Installation
}

// Prepare checks that the folder has all that installing a node takes, and that it was generated
// from the node as it is declared now, with the given CA and generation of its identity.
func (f *Folder) Prepare(ctx context.Context, declared generator.Node, ca string, generation int) (Install, error) {
	x, err := f.index()
	if err != nil {
		return Install{}, err
	}
	n := x.byName[declared.Name]
	switch {
	case x.CA != ca:
		return Install{}, fmt.Errorf("%s holds the configs of another cluster; run `rekindle generate`, or name the right folder with -o", f.dir)
	case n == nil || n.Generation != generation || !sameJSON(n.Node, declared):
		return Install{}, fmt.Errorf("the config in %s is out of date; run `rekindle generate`", f.dir)
	}
	r, err := f.ready(ctx, x, n)
	if err != nil {
		return Install{}, err
	}
	install := Install{Node: n.Name, System: strings.TrimSpace(n.OS + " " + r.version), Target: target(n), MACs: n.MACs, Disks: disksOf(n)}
	for _, data := range n.DataDisks {
		if data.Mount == plan.EtcdDir {
			install.EtcdDisk = data.DiskSelector
		}
		// The installer would say so too, but only once the node is drained and down.
		if family := n.Install.Family(); family != "" && family == data.Family() {
			return Install{}, fmt.Errorf("%s and %s can swap names between boots; name the install disk by its serial or wwn, and run `rekindle generate`", n.Install.Path, data.Path)
		}
	}
	return install, nil
}

// CheckPins compares the files that install a node with the lock file's digests, by URL. They may
// have been carried into an air gap since they were fetched, and iPXE checks nothing.
func (f *Folder) CheckPins(ctx context.Context, declared generator.Node, pins map[string]string) error {
	r, err := f.release(ctx, &generator.IndexedNode{Node: declared})
	if err != nil {
		return err
	}
	for _, needed := range r.files() {
		pin, by := pins[needed.URL], "lock file"
		if needed.Own {
			pin, by = needed.SHA256, "cluster file"
		}
		if pin == "" {
			continue
		}
		file, err := f.upstream(needed)
		if err != nil {
			return err
		}
		digest, err := f.digest(file)
		file.Close()
		if err != nil {
			return err
		}
		if digest != pin {
			return fmt.Errorf("%s is not the file that the %s pins; run `rekindle fetch`, or copy it again", file.Name(), by)
		}
	}
	return nil
}

// ready returns the release that a node can be installed from.
func (f *Folder) ready(ctx context.Context, x *index, n *generator.IndexedNode) (release, error) {
	switch {
	case n.Install == nil:
		return release{}, errors.New("it has no disk to install to; set install.disk, install.serial or install.wwn, and run `rekindle generate`")
	case len(n.MACs) == 0:
		return release{}, errors.New("it cannot be recognised when it netboots; set its mac, and run `rekindle generate`")
	case usesIgnition(n) && x.ArtifactsURL == "":
		return release{}, errors.New("once installed, it would have nowhere to get firstboot from; set artifacts.url, as to http://THIS-HOST:8080/artifacts, and run `rekindle generate`")
	}
	if _, err := f.config(n); err != nil {
		return release{}, err
	}
	return f.release(ctx, n)
}

func usesIgnition(n *generator.IndexedNode) bool { return n.Format == "ignition" }

// target is part of an arming, so that a later generate cannot turn it on another disk or machine.
func target(n *generator.IndexedNode) string {
	if n.Install == nil {
		return "no disk"
	}
	return fmt.Sprintf("the disk with %s in the machine with MAC address %s", n.Install, strings.Join(n.MACs, " or "))
}

func sameJSON(a, b generator.Node) bool {
	x, errA := json.Marshal(a)
	y, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(x, y)
}
