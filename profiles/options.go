package profiles

import (
	"embed"
	"encoding/json"
	"fmt"
	"sync"
)

// Options is what the programs of one release of Kubernetes or etcd accept.
type Options struct {
	// Version is the release that the tables were made from, such as 1.34.3.
	Version string `json:"version"`
	// Flags holds each program's flags, without their dashes.
	Flags map[string]Table[Type] `json:"flags"`
	// Gates holds the feature gates, which all programs of a release share.
	Gates Table[Gate] `json:"gates"`
	// Settings holds the kubelet's config file by path: a.b is a field of the struct a, a[] an
	// item of the list a, and a{} a value of the map a.
	Settings Table[Type] `json:"settings,omitzero"`
}

// Table is one kind of name, and how it came to be known.
type Table[T any] struct {
	Source string `json:"source"`
	// Complete says that the program accepts no name outside Entries.
	Complete bool         `json:"complete"`
	Entries  map[string]T `json:"entries"`
	// Removed lists the names that this release dropped. In the oldest release it lists those that
	// any release up to it dropped.
	Removed []string `json:"removed,omitempty"`
}

// Type is the type of a value: bool, int32, int64, uint32, uint64, float, duration, durationOrInt,
// quantity, ip, ipPort, portRange, urls or string; for a setting also list, map or struct.
type Type string

// Gate is a feature gate in one release.
type Gate struct {
	Stage   string   `json:"stage"` // alpha, beta, stable or deprecated
	Default bool     `json:"default"`
	Locked  bool     `json:"locked,omitempty"` // setting it against its default is fatal
	Needs   []string `json:"needs,omitempty"`  // gates that must be on while it is
	// NotInScheduler marks a gate that every program knows but the scheduler, which exits if it is given it.
	NotInScheduler bool `json:"notInScheduler,omitempty"`
}

// The files are made by internal/maketables.
//
//go:embed options/*.json
var optionFiles embed.FS

// decodedOptions maps a file's name to its *Options. Most runs need only one or two.
var decodedOptions sync.Map

// LookupOptions returns the tables of a project, "kubernetes" or "etcd", at a minor release such as
// 1.34. It returns nil if there are none. The result is shared and must not be changed.
func LookupOptions(project string, major, minor int) *Options {
	name := fmt.Sprintf("options/%s-%d.%d.json", project, major, minor)
	if options, ok := decodedOptions.Load(name); ok {
		return options.(*Options)
	}
	data, err := optionFiles.ReadFile(name)
	if err != nil {
		return nil
	}
	options := new(Options)
	if err := json.Unmarshal(data, options); err != nil {
		panic(fmt.Sprintf("embedded %s: %v", name, err))
	}
	decodedOptions.Store(name, options)
	return options
}
