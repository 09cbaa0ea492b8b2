package planner

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// ownedDirs hold nothing of the user's.
var ownedDirs = []string{"/etc/rekindle", plan.RunDir, plan.IssuedDir, plan.EtcdDir, plan.KubeletCertDir}

// ownedPaths returns every file that Rekindle writes on the node outside ownedDirs, with what a user
// who wants to change it can do.
func (n node) ownedPaths() map[string]string {
	const anotherPath = "use another path"
	owned := map[string]string{n.program("firstboot"): anotherPath}
	// The paths do not depend on the secrets, and whatever could fail here has a finding of its own.
	files, _ := n.files(&pki.Secrets{}, "")
	for _, f := range files {
		if owned[f.Path] = anotherPath; within(f.Path, registryHostsDir) {
			owned[f.Path] = "say it under registries, with mirrors and skipVerify, and trustedCAs"
		}
	}
	for _, a := range n.artifacts(nil) {
		for _, install := range a.Install {
			owned[install.Path] = anotherPath
		}
	}
	for _, u := range n.units() {
		owned[u.Path()] = "add a drop-in under " + u.Path() + ".d/ to files"
	}
	for _, link := range n.os.NullLinks {
		owned[link] = anotherPath
	}
	for _, name := range n.os.MaskedUnits {
		owned[plan.Unit{Name: name}.Path()] = "remove it, since it would clash with the node's containerd"
	}
	if n.OwnsLink() {
		owned[n.os.NetworkFile] = "write the address without a prefix length, and no bond or vlan, to configure the network yourself"
	}
	if len(n.NTP) > 0 && n.os.UsesIgnition() {
		owned[n.os.NTPFile] = "remove the file, or ntp"
	}
	if n.cluster.Network.BuiltinCNI {
		owned[plan.CNIConfPath] = "set network.cni to none to bring your own pod network"
	}
	owned[containerdConfigPath] = "put the settings in the node's containerd"
	owned[kubeletConfigPath] = useKubeletConfig
	return owned
}

// claim is a path that the user writes.
type claim struct {
	path string
	pos  spec.Pos
}

// claims returns the user's files and units, including those in butane and cloudConfig.
func (n node) claims() []claim {
	var claims []claim
	for _, f := range n.Files {
		claims = append(claims, claim{f.Path, f.Pos})
	}
	for _, u := range n.Units {
		claims = append(claims, claim{plan.Unit{Name: u.Name}.Path(), u.Pos})
	}
	storage := n.Butane.Get("storage")
	for _, entry := range slices.Concat(items(storage.Get("files")), items(storage.Get("links")), items(n.CloudConfig.Get("write_files"))) {
		if p := entry.Get("path"); p != nil {
			claims = append(claims, claim{path.Clean("/" + p.Text), p.Pos})
		}
	}
	for _, unit := range items(n.Butane.Get("systemd").Get("units")) {
		// An entry that only adds drop-ins merges with Rekindle's.
		name := unit.Get("name")
		if name != nil && slices.ContainsFunc(unit.Fields, func(f spec.Field) bool { return f.Key != "name" && f.Key != "dropins" }) {
			claims = append(claims, claim{plan.Unit{Name: name.Text}.Path(), name.Pos})
		}
	}
	return claims
}

func items(list *spec.Value) []*spec.Value {
	if list == nil {
		return nil
	}
	return list.Items
}

func within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

// layout is all about a node that ownedPaths depends on.
type layout struct {
	os                                    spec.OS
	controlPlane, etcd, static, ntp, pool bool
	trustedCAs                            int
}

// checkPaths keeps the owned paths in known, since finding them means writing every file.
func (n node) checkPaths(known map[layout]map[string]string, found *spec.Findings) {
	for _, d := range n.Disks {
		if readOnly := n.readOnlyPart(d.Mount); readOnly != "" {
			found.Error(d.Pos, fmt.Sprintf("%s cannot be made on %s, where %s is read-only", d.Mount, n.OS, readOnly), "mount the disk under /var")
		}
	}
	claims := n.claims()
	if len(claims) == 0 {
		return
	}
	key := layout{n.OS, n.Has(spec.ControlPlane), n.Has(spec.EtcdMember), n.OwnsLink(), len(n.NTP) > 0, n.Pool != nil, len(n.TrustedCAs)}
	if known[key] == nil {
		known[key] = n.ownedPaths()
	}
	owned := known[key]
	for _, c := range claims {
		for ours, instead := range owned {
			if c.path == ours {
				found.Error(c.pos, "Rekindle writes "+ours+" itself", instead)
			} else if within(c.path, ours) {
				found.Error(c.pos, "Rekindle writes "+ours+" as a file, so it cannot be a folder", "use another path")
			}
		}
		for _, dir := range ownedDirs {
			if within(c.path, dir) {
				found.Error(c.pos, "Rekindle keeps "+dir+" to itself", "use another path")
			}
		}
	}
	for _, f := range n.Files {
		n.checkFile(f, owned, found)
	}
}

// usrTrees are /usr and the links into it.
var usrTrees = []string{"/usr", "/bin", "/sbin", "/lib", "/lib64"}

// readOnlyPart returns the folder that keeps a path from being written, if there is one.
func (n node) readOnlyPart(p string) string {
	holds := func(dir string) bool { return within(p, dir) }
	if holds(path.Dir(n.os.BinDir)) {
		return ""
	}
	if i := slices.IndexFunc(usrTrees, holds); i >= 0 && n.os.ReadOnlyUsr {
		return usrTrees[i]
	}
	if n.os.WritableDirs != nil && !slices.ContainsFunc(n.os.WritableDirs, holds) {
		return "/"
	}
	return ""
}

// checkFile finds a file that would make Ignition abort the boot, or get in the way of Rekindle's.
func (n node) checkFile(f spec.File, owned map[string]string, found *spec.Findings) {
	for ours := range owned {
		if strings.HasPrefix(ours, f.Path+"/") {
			found.Error(f.Pos, f.Path+" is a folder in which Rekindle writes files", "name a file inside it")
		}
	}
	if readOnly := n.readOnlyPart(f.Path); readOnly != "" {
		found.Error(f.Pos, fmt.Sprintf("%s cannot be written on %s, where %s is read-only", f.Path, n.OS, readOnly),
			"use a path under /etc, /var or "+path.Dir(n.os.BinDir))
	}
	// The user may have these files, since they hold other settings too, such as Flatcar's channel.
	for _, ours := range n.os.NoReboots {
		lines := strings.Split(strings.TrimSpace(ours.Content), "\n")
		if setting := lines[len(lines)-1]; f.Path == ours.Path && !bytes.Contains(f.Content, []byte(setting)) {
			found.Warn(f.Pos, f.Path+" replaces the file that turns off automatic reboots, which can cost etcd its quorum", "add the line "+setting)
		}
	}
}
