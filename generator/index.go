package generator

import (
	"maps"
	"slices"

	"github.com/rekindle-k8s/rekindle/generator/internal/encode"
)

// IndexFormat is the Format of an Index.
const IndexFormat = 1

// Index describes an Output for the tools that deliver it, as index.json. It holds no secret.
// Within one Format, fields are only ever added. Paths are from the output folder.
type Index struct {
	Format   int    `json:"format"`
	Cluster  string `json:"cluster"`
	CA       string `json:"ca"`
	Endpoint string `json:"endpoint"`
	// ArtifactsURL is where nodes look for the artifacts folder, if anywhere.
	ArtifactsURL string `json:"artifactsURL,omitempty"`
	// Firstboot holds the path of firstboot for each architecture in use.
	Firstboot map[string]string `json:"firstboot"`
	// Nodes are sorted by name.
	Nodes []IndexedNode `json:"nodes"`
	// Pools are sorted by name.
	Pools []IndexedPool `json:"pools,omitempty"`
	// Downloads, sorted by URL, are what the nodes fetch beside firstboot.
	Downloads []Download `json:"downloads"`
}

// IndexedNode is a node and its config.
type IndexedNode struct {
	Node
	Serial     int `json:"serial"`
	Generation int `json:"generation"`
	// Format is ignition or cloud-init.
	Format string `json:"format"`
	// Config is the path of config.ign or user-data.
	Config string `json:"config"`
	// Seed is the path of seed.iso, if there is one.
	Seed string `json:"seed,omitempty"`
	// Guestinfo is the path of guestinfo.json, on VMware.
	Guestinfo string `json:"guestinfo,omitempty"`
	// DetachedPlan is the path of the artifact that holds the plan, if the config has no room for it.
	// It must be at artifacts.url for the machine to join.
	DetachedPlan string `json:"detachedPlan,omitempty"`
	// Files holds the SHA-256, in hex, of each of the node's files but Seed, by path.
	Files map[string]string `json:"files"`
}

// Download is an upstream file.
type Download struct {
	URL         string `json:"url"`
	ChecksumURL string `json:"checksumURL"`
	// SHA256, in hex, is set if the lock pins it.
	SHA256 string `json:"sha256,omitempty"`
}

func newIndex(c *Cluster, lock Lock, configs []config) Index {
	index := Index{Format: IndexFormat, Cluster: lock.Cluster, CA: lock.CA, Endpoint: c.Endpoint(), Firstboot: map[string]string{}}
	index.ArtifactsURL = c.file.Cluster.ArtifactsURL
	for arch, sum := range lock.Firstboot {
		index.Firstboot[arch] = artifactPath(sum)
	}
	downloads := map[string]Download{}
	for _, config := range configs {
		n := IndexedNode{
			Node: viewOf(config.node), Serial: config.locked.Serial, Generation: config.locked.Generation,
			Format: "cloud-init", Config: config.path(encode.UserDataFile), Seed: c.seedPath(config), Files: config.digests,
		}
		if config.node.OS.UsesIgnition() {
			n.Format, n.Config = "ignition", config.path(encode.IgnitionFile)
		}
		if config.digests[config.path(encode.GuestinfoFile)] != "" {
			n.Guestinfo = config.path(encode.GuestinfoFile)
		}
		if config.detached != nil {
			n.DetachedPlan = artifactPath(digest(config.detached))
		}
		if config.node.Pool != nil {
			index.Pools = append(index.Pools, IndexedPool{IndexedNode: n, Clones: clonesOf(config.node)})
		} else {
			index.Nodes = append(index.Nodes, n)
		}
		for _, a := range config.downloads {
			downloads[a.URL] = Download{URL: a.URL, ChecksumURL: a.ChecksumURL, SHA256: a.SHA256}
		}
	}
	for _, url := range slices.Sorted(maps.Keys(downloads)) {
		index.Downloads = append(index.Downloads, downloads[url])
	}
	return index
}
