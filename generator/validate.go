package generator

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/generator/internal/encode"
	"github.com/rekindle-k8s/rekindle/generator/internal/load"
	"github.com/rekindle-k8s/rekindle/generator/internal/options"
	"github.com/rekindle-k8s/rekindle/generator/internal/planner"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// Load reads and validates a cluster file and the files that it names. It needs no secrets. The
// cluster is nil if any finding is an error.
func Load(path string) (*Cluster, Findings) {
	data, err := load.ReadFile(path)
	if err == nil {
		return Parse(path, data)
	}
	var found spec.Findings
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, fs.ErrNotExist) {
		found.Error(spec.Pos{File: path}, "the file does not exist", "name the cluster file with -f, or run `rekindle init` to make one")
	} else {
		found.Error(spec.Pos{File: path}, "cannot read the file: "+err.Error(), "check its path and permissions")
	}
	return nil, export(found)
}

// Validate returns what Load finds, and what is out of date on a given day.
func Validate(path string, today time.Time) Findings {
	cluster, findings := Load(path)
	if cluster == nil {
		return findings
	}
	all := slices.Concat(findings, export(planner.CheckSupport(cluster.file.Cluster, today)))
	slices.SortStableFunc(all, func(a, b Finding) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
	return all
}

// Parse is Load for the text of a cluster file. The path places findings and the files that it names.
func Parse(path string, data []byte) (*Cluster, Findings) {
	file, found := load.Parse(path, data)
	if c := file.Checkable(); c != nil {
		found = slices.Concat(found, options.Check(c), planner.Check(c), encode.Check(c))
	}
	if found.HasErrors() {
		return nil, export(found)
	}
	return &Cluster{file: file}, export(found)
}
