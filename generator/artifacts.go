package generator

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/planner"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const seedFile = "seed.iso"

// Supplies is all that a cluster's nodes need from upstream, and how to get there. It may hold
// passwords.
type Supplies struct {
	// Downloads are sorted by URL, and have no digests.
	Downloads []Download
	// Images are needed for each of Arches.
	Images, Arches []string
	// Registries maps a host, or _default, to its entry in the cluster file.
	Registries map[string]Registry
	// Installs are the systems that a netboot writes to a disk.
	Installs []System
	// TrustedCAs holds those of every node, in PEM.
	TrustedCAs []string
}

// System is an OS, named as in a cluster file.
type System struct {
	OS, Version, Arch string
	Image             Image
}

// Registry says how to reach an image registry.
type Registry struct {
	Mirrors            []string
	Username, Password string
	SkipVerify         bool
}

// Supplies reads the registries' passwords, as Generate does. It needs no secrets file.
func (c *Cluster) Supplies() (Supplies, error) {
	cluster, found := c.file.WithPasswords()
	if found.HasErrors() {
		return Supplies{}, export(found)
	}
	s := Supplies{
		Downloads: downloads(cluster), Images: planner.Images(cluster), Arches: arches(cluster), Registries: map[string]Registry{},
	}
	for _, r := range cluster.Registries {
		s.Registries[r.Host] = Registry{Mirrors: slices.Clone(r.Mirrors), Username: r.Username, Password: string(r.Password), SkipVerify: r.SkipVerify}
	}
	for _, n := range cluster.Machines() {
		s.TrustedCAs = append(s.TrustedCAs, n.TrustedCAs...)
		if system := viewOf(n).System(); n.Install.Selector() != nil && !slices.Contains(s.Installs, system) {
			s.Installs = append(s.Installs, system)
		}
	}
	slices.Sort(s.TrustedCAs)
	s.TrustedCAs = slices.Compact(s.TrustedCAs)
	return s, nil
}

// Images returns artifacts.images, each with its registry's host, and a tag or a digest.
func (c *Cluster) Images() []string { return slices.Clone(c.file.Cluster.Artifacts.Images) }

func downloads(c *spec.Cluster) []Download {
	byURL := map[string]Download{}
	for _, n := range c.Machines() {
		for _, a := range planner.Downloads(c, n, nil) {
			byURL[a.URL] = Download{URL: a.URL, ChecksumURL: a.ChecksumURL}
		}
	}
	return slices.SortedFunc(maps.Values(byURL), func(a, b Download) int { return strings.Compare(a.URL, b.URL) })
}

func arches(c *spec.Cluster) []string {
	used := map[string]bool{}
	for _, n := range c.Machines() {
		used[string(n.Arch)] = true
	}
	return slices.Sorted(maps.Keys(used))
}

// Unpinned returns the URLs of a cluster's downloads, and the names of its images, that the lock
// has no digest for.
func (l Lock) Unpinned(c *Cluster) (urls, images []string) {
	cluster := c.file.Cluster
	for _, d := range downloads(cluster) {
		if l.Artifacts[d.URL] == "" {
			urls = append(urls, d.URL)
		}
	}
	used := arches(cluster)
	for _, name := range planner.Images(cluster) {
		if slices.ContainsFunc(used, func(arch string) bool { return l.Images[name].Archives[arch] == "" }) {
			images = append(images, name)
		}
	}
	return urls, images
}

// checkPins refuses configs whose nodes could never find what they need.
func (l Lock) checkPins(c *Cluster, found *spec.Findings) {
	a := c.file.Cluster.Artifacts
	key, pos := "artifacts.offline", a.OfflinePos
	if !a.Offline {
		if a.Seed != spec.SeedAll {
			return
		}
		key, pos = "artifacts.seed: all", a.SeedPos
	}
	urls, images := l.Unpinned(c)
	if missing := slices.Concat(urls, images); len(missing) > 0 {
		what := missing[0]
		if len(missing) > 1 {
			what += fmt.Sprintf(" and %d more", len(missing)-1)
		}
		found.Error(pos, key+" needs every download and image pinned, and the lock file lacks "+what, "run `rekindle fetch`")
	}
}

func (l Lock) archives() map[string]map[string]string {
	archives := map[string]map[string]string{}
	for name, image := range l.Images {
		archives[name] = image.Archives
	}
	return archives
}

// seedArtifacts returns the digests of what a config's seed disk holds, or nil if it has none.
func seedArtifacts(kind spec.Seed, t plan.Template) []string {
	if kind == spec.NoSeed {
		return nil
	}
	digests := []string{t.Firstboot}
	if kind == spec.SeedAll {
		for _, a := range t.Artifacts {
			digests = append(digests, a.SHA256)
		}
		for _, image := range t.Images {
			digests = append(digests, image.SHA256)
		}
	}
	return digests
}

func templateOf(n *planner.Node) plan.Template {
	p := n.Plan
	return plan.Template{OS: p.Machine.OS, Arch: p.Machine.Arch, BinDir: p.Host.BinDir, Firstboot: n.Firstboot, Artifacts: p.Artifacts, Images: p.Images}
}

// addArtifacts adds the seed disks and the list that `firstboot preload` reads.
func (out *Output) addArtifacts(a spec.Artifacts, configs []config) error {
	out.Seeds = map[string][]string{}
	list := plan.Preload{Format: plan.PreloadFormat, Offline: a.Offline}
	for _, c := range configs {
		if digests := seedArtifacts(a.SeedFor(c.node), c.template); digests != nil {
			out.Seeds[c.path(seedFile)] = digests
		}
		i := slices.IndexFunc(list.Templates, func(t plan.Template) bool { return t.OS == c.template.OS && t.Arch == c.template.Arch })
		if i < 0 {
			i, list.Templates = len(list.Templates), append(list.Templates, c.template)
		}
		all := slices.Concat(list.Templates[i].Artifacts, c.template.Artifacts)
		slices.SortStableFunc(all, func(a, b plan.Artifact) int { return strings.Compare(a.Name, b.Name) })
		list.Templates[i].Artifacts = slices.CompactFunc(all, func(a, b plan.Artifact) bool { return a.Name == b.Name })
	}
	slices.SortFunc(list.Templates, func(a, b plan.Template) int {
		return cmp.Or(strings.Compare(a.OS, b.OS), strings.Compare(a.Arch, b.Arch))
	})
	data, err := json.MarshalIndent(list, "", "  ")
	if err != nil {
		return fmt.Errorf("encoding %s: %w", plan.PreloadName, err)
	}
	out.Files["artifacts/"+plan.PreloadName] = append(data, '\n')
	return nil
}

// seedPath returns the path of a config's seed disk, if it has one.
func (c *Cluster) seedPath(of config) string {
	if c.file.Cluster.Artifacts.SeedFor(of.node) == spec.NoSeed {
		return ""
	}
	return of.path(seedFile)
}
