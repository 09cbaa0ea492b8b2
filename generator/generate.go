package generator

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-k8s/rekindle/generator/internal/encode"
	"github.com/rekindle-k8s/rekindle/generator/internal/planner"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

const butaneFile = "config.bu"

// Inputs are what Generate needs beside the cluster file.
type Inputs struct {
	Secrets *pki.Secrets
	// Lock is the one that the last run returned, or zero for the first.
	Lock Lock
	// Firstboot returns the firstboot binary for Linux on an architecture, such as amd64.
	Firstboot func(arch string) ([]byte, error)
	// Version is recorded in the lock. It reaches no config.
	Version string
	// Butane adds the Butane source of each Ignition config.
	Butane bool
	// Configs, if set, gets the files of the nodes and pools as they are made, from several goroutines, and
	// Output.Files lacks them. They are of no use if Generate fails.
	Configs func(path string, data []byte) error
	// NoPlans leaves Output.Plans empty.
	NoPlans bool
}

// Output is all that Generate made.
type Output struct {
	// Files holds nodes/NAME/FILE, pools/NAME/FILE, artifacts/sha256/DIGEST and
	// artifacts/preload.json. Configs hold secrets.
	Files map[string][]byte
	// Seeds maps the path of each seed disk to the digests of the artifacts that it holds beside the
	// config. Seed disks can be large, so they are made as they are written, and are not in Files.
	Seeds map[string][]string
	Index Index
	// Plans holds, by name, the signed plan that each config carries, as `rekindle apply` publishes
	// it. Plans may hold secrets.
	Plans map[string][]byte
	// Summaries spares whoever has many plans from opening each.
	Summaries map[string]Summary
	// Lock must be saved before any config is used, or a serial could come to name two plans.
	Lock Lock
}

// Summary is a little of one plan.
type Summary struct {
	Ref       plan.Ref
	Versions  plan.Versions
	Addresses []netip.Addr
}

// Generate makes every node's config. It reads the registries' passwords from where the cluster
// file says they are. An error that has a place in the cluster file is of type Findings.
func Generate(c *Cluster, in Inputs) (*Output, error) {
	if in.Secrets == nil || in.Secrets.IsPublic() || in.Firstboot == nil {
		return nil, errors.New("generating needs the secrets and firstboot")
	}
	if err := cmp.Or(in.Lock.Check(c, in.Secrets), in.Lock.checkKeys(in.Secrets)); err != nil {
		return nil, err
	}
	cluster, found := c.file.WithPasswords()
	in.Lock.checkEtcd(cluster.NodesWith(spec.EtcdMember), &found)
	in.Lock.checkKinds(cluster.Machines(), &found)
	in.Lock.checkPins(c, &found)
	if found.HasErrors() {
		return nil, export(found)
	}
	root, err := in.Secrets.Root()
	if err != nil {
		return nil, fmt.Errorf("opening the root key: %w", err)
	}

	out := &Output{Files: map[string][]byte{}, Plans: map[string][]byte{}, Summaries: map[string]Summary{}}
	firstboot := map[spec.Arch]string{}
	for _, n := range cluster.Machines() {
		if firstboot[n.Arch] != "" {
			continue
		}
		binary, err := in.Firstboot(string(n.Arch))
		if err != nil {
			return nil, err
		}
		firstboot[n.Arch] = digest(binary)
		out.Files[artifactPath(firstboot[n.Arch])] = binary
	}
	p, err := newPlanner(cluster, in.Secrets, in.Lock, firstboot)
	if err != nil {
		return nil, err
	}
	revoked, err := revocations(root, in.Lock)
	if err != nil {
		return nil, err
	}
	configs, err := (&run{in: in, root: root, planner: p, revoked: revoked}).all(cluster.Machines())
	if err != nil {
		return nil, err
	}

	for _, config := range configs {
		out.Summaries[config.node.Name] = config.summary
		if config.sealed != nil {
			out.Plans[config.node.Name] = config.sealed
		}
		if config.detached != nil {
			out.Files[artifactPath(digest(config.detached))] = config.detached
		}
		for name, data := range config.files {
			out.Files[config.path(name)] = data
		}
	}
	if err := out.addArtifacts(cluster.Artifacts, configs); err != nil {
		return nil, err
	}
	out.Lock = nextLock(in.Lock, configs, firstboot).WithKeys(in.Secrets)
	out.Lock.Cluster, out.Lock.CA, out.Lock.Rekindle = cluster.Name, root.Fingerprint(), in.Version
	out.Lock.Issuers = p.Issuers()
	out.Index = newIndex(c, out.Lock, configs)
	return out, nil
}

// run holds what all nodes share in one Generate.
type run struct {
	in      Inputs
	root    *pki.Root
	planner *planner.Planner
	revoked []plan.File
	models  encode.Models
}

// revocations are in the control planes' configs for a cluster that is founded anew, and has nobody to hear them from.
func revocations(root *pki.Root, lock Lock) ([]plan.File, error) {
	var all []plan.Signed[plan.Tombstone]
	for _, tombstone := range lock.Revocations() {
		signed, err := plan.Sign(root, tombstone)
		if err != nil {
			return nil, err
		}
		all = append(all, signed)
	}
	if all == nil {
		return nil, nil
	}
	data, err := json.Marshal(all)
	return []plan.File{{Path: plan.RevokedPath, Mode: 0o600, Content: data}}, err
}

// config is one node's part of the output.
type config struct {
	node     *spec.Node
	locked   LockedNode
	summary  Summary
	sealed   []byte
	detached []byte
	// files is nil if Inputs.Configs has got them. digests is set either way.
	files     map[string][]byte
	digests   map[string]string
	downloads []plan.Artifact
	template  plan.Template
}

func (c config) path(file string) string {
	if c.node.Pool != nil {
		return path.Join("pools", c.node.Name, file)
	}
	return path.Join("nodes", c.node.Name, file)
}

// all returns the configs sorted by name. Of several errors it returns the first in that order, so
// that a failure too is the same on every run.
func (r *run) all(nodes []*spec.Node) ([]config, error) {
	nodes = slices.SortedFunc(slices.Values(nodes), func(a, b *spec.Node) int { return strings.Compare(a.Name, b.Name) })
	configs, errs := make([]config, len(nodes)), make([]error, len(nodes))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, n := range nodes {
		workers.Go(func() error {
			configs[i], errs[i] = r.one(n)
			return errs[i]
		})
	}
	if workers.Wait() == nil {
		return configs, nil
	}
	var found spec.Findings
	for i, err := range errs {
		if large, ok := errors.AsType[*encode.TooLarge](err); ok {
			found.Error(nodes[i].Pos, large.Cause, large.Remedy)
		} else if err != nil {
			return nil, fmt.Errorf("%s: making the config of %s: %w", nodes[i].Pos, nodes[i].Name, err)
		}
	}
	return nil, export(found)
}

func (r *run) one(n *spec.Node) (config, error) {
	before := r.in.Lock.Nodes[n.Name]
	planned, err := r.planner.Node(n, before.nextGeneration())
	if err != nil {
		return config{}, err
	}
	body, err := planned.Plan.Body()
	if err != nil {
		return config{}, err
	}
	envelope := plan.Envelope{Format: plan.Format, Firstboot: planned.Firstboot, Body: body}
	c := config{node: n, locked: before.withPlan(envelope.Ref().Hash), downloads: planned.Plan.Artifacts, template: templateOf(planned)}
	envelope.Serial = c.locked.Serial
	c.summary = Summary{plan.Ref{Serial: c.locked.Serial, Hash: c.locked.Plan}, planned.Plan.Versions(), planned.Plan.Node.Addresses}
	if c.sealed, err = envelope.Seal(r.root); err != nil {
		return config{}, err
	}
	input := encode.Input{Plan: planned.Plan, Secrets: planned.Secrets, Envelope: c.sealed, Models: &r.models}
	if planned.Plan.Node.Has(pki.ControlPlane) {
		input.Secrets = slices.Concat(input.Secrets, r.revoked)
	}
	if c.files, err = encode.Config(input); err != nil {
		return config{}, err
	}
	c.detached = c.files[encode.DetachedFile]
	delete(c.files, encode.DetachedFile)
	if r.in.Butane && n.OS.UsesIgnition() {
		if c.files[butaneFile], err = encode.Butane(input); err != nil {
			return config{}, err
		}
	}
	return r.handOut(c)
}

// handOut lets go of what the caller does not want held in memory.
func (r *run) handOut(c config) (_ config, err error) {
	c.digests = map[string]string{}
	for name, data := range c.files {
		if c.digests[c.path(name)] = digest(data); r.in.Configs != nil && err == nil {
			err = r.in.Configs(c.path(name), data)
		}
	}
	if r.in.Configs != nil {
		c.files = nil
	}
	if r.in.NoPlans {
		c.sealed = nil
	}
	return c, err
}

// Discard is the Inputs.Configs of a caller that wants only the plans.
func Discard(string, []byte) error { return nil }

func nextLock(before Lock, configs []config, firstboot map[spec.Arch]string) Lock {
	lock := before.Clone()
	clear(lock.Etcd)
	clear(lock.Firstboot)
	for arch, sum := range firstboot {
		lock.Firstboot[string(arch)] = sum
	}
	// A name that is no longer declared keeps its history, for `remove`, but has no plan.
	for name, n := range before.Nodes {
		n.Plan = ""
		lock.Nodes[name] = n
	}
	for _, c := range configs {
		c.locked.Roles, c.locked.Pool = viewOf(c.node).Roles, c.node.Pool != nil
		if !c.locked.Pool {
			c.locked.Address = c.node.IP()
		}
		lock.Nodes[c.node.Name] = c.locked
		if c.node.Has(spec.EtcdMember) {
			lock.Etcd[c.node.Name] = c.node.IP()
		}
	}
	return lock
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func artifactPath(digest string) string { return "artifacts/sha256/" + digest }

// EncryptionConfig returns Rekindle's own, which control planes have beside their plan. It holds keys.
func EncryptionConfig(secrets *pki.Secrets) ([]byte, error) {
	return planner.EncryptionConfig(secrets)
}
