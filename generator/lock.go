package generator

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/textfile"
	"github.com/rekindle-k8s/rekindle/pki"
)

// lockFormat 2 has added Credentials and Stage, and Keys and Issuers, which a lock of format 1 gets from its next Generate.
const lockFormat = 2

// Lock is what one run of Generate must tell the next. It holds no secret and belongs in git. The
// zero value is the lock of a cluster that was never generated.
type Lock struct {
	Cluster string `json:"cluster"`
	// CA is the fingerprint of the cluster's first root certificate.
	CA string `json:"ca"`
	// Keys holds a fingerprint of each kind of key that the configs were made with.
	Keys map[string]string `json:"keys,omitempty"`
	// Stage says how far those have been rotated.
	Stage pki.Stage `json:"stage,omitzero"`
	// Issuers are all that service-account tokens were ever issued by. They stay accepted.
	Issuers []string `json:"issuers,omitempty"`
	// Rekindle is the version that last generated.
	Rekindle string `json:"rekindle"`
	// Epoch counts the cluster's recoveries.
	Epoch int `json:"epoch"`
	// Rollout is the number of the last rollout that was published with this lock.
	Rollout int `json:"rollout,omitempty"`
	// Firstboot holds the SHA-256, in hex, of the firstboot for each architecture in use.
	Firstboot map[string]string `json:"firstboot"`
	// Artifacts pins downloads: it maps an upstream URL to its SHA-256, in hex.
	Artifacts map[string]string `json:"artifacts"`
	// Images pins bundled images, by name.
	Images map[string]LockedImage `json:"images,omitempty"`
	// Etcd holds the address of each etcd node.
	Etcd map[string]netip.Addr `json:"etcd"`
	// Nodes holds every name that the cluster ever had.
	Nodes map[string]LockedNode `json:"nodes"`
	// Credentials holds the last that was issued under each name.
	Credentials map[string]LockedCredential `json:"credentials,omitempty"`
}

// LockedCredential is the history of one name. Issued and Revoked are in seconds since 1970.
type LockedCredential struct {
	Role    pki.Access `json:"role,omitempty"`
	Issued  int        `json:"issued,omitempty"`
	Expires time.Time  `json:"expires,omitzero"`
	// Revoked ends all that were issued up to then.
	Revoked int `json:"revoked,omitempty"`
}

// Works reports whether one of the name's credentials still does.
func (c LockedCredential) Works(now time.Time) bool {
	return c.Issued > c.Revoked && now.Before(c.Expires)
}

// LockedImage is what a name stood for when it was fetched.
type LockedImage struct {
	// Digest is the registry's, as sha256:HEX. It is empty in a lock that was rebuilt from the cluster,
	// until the next fetch.
	Digest string `json:"digest"`
	// Archives holds the SHA-256, in hex, of the image's archive for each architecture.
	Archives map[string]string `json:"archives"`
}

// LockedNode is the history of one name.
type LockedNode struct {
	// Serial rises by one whenever Plan, the hash of the node's plan, changes.
	Serial int    `json:"serial"`
	Plan   string `json:"plan,omitempty"`
	// Generation is that of the node's identity.
	Generation int `json:"generation"`
	// Removed means that the generation is spent: if the name is declared, it gets the next.
	Removed bool `json:"removed,omitempty"`
	// Address and Roles are kept until then, so that a node can be removed after it has left the
	// cluster file.
	Address netip.Addr `json:"address,omitzero"`
	Roles   []pki.Role `json:"roles,omitempty"`
	// MovesFrom is its earlier address while `renumber` is at work. Generating drops it.
	MovesFrom netip.Addr `json:"movesFrom,omitzero"`
	// Pool marks the name of a pool, which has no address.
	Pool bool `json:"pool,omitempty"`
}

type lockFile struct {
	Format int `json:"format"`
	Lock
}

// ParseLock reads a lock file.
func ParseLock(data []byte) (Lock, error) {
	data, fault := textfile.Decode(data)
	if fault != nil {
		return Lock{}, fmt.Errorf("it is damaged: on line %d, %s; restore it from git", fault.Line, fault.Cause)
	}
	var version struct {
		Format int `json:"format"`
	}
	switch err := json.Unmarshal(data, &version); {
	case bytes.Contains(data, []byte("<<<<<<<")):
		return Lock{}, errors.New("it holds the markers of a merge conflict; take the side that was applied, or if neither was, each node's higher serial and generation")
	case err != nil || version.Format < 1:
		return Lock{}, errors.New("it is damaged, or is not a lock file; restore it from git")
	case version.Format > lockFormat:
		return Lock{}, fmt.Errorf("it has format %d, and this rekindle reads format %d; use a newer rekindle", version.Format, lockFormat)
	}
	var file lockFile
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields() // or writing it back would lose them
	err := decoder.Decode(&file)
	if err == nil {
		err = file.wellFormed()
	}
	if err != nil {
		return Lock{}, fmt.Errorf("it is damaged: %w; restore it from git", err)
	}
	return file.Lock, nil
}

var hexDigest = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (l Lock) wellFormed() error {
	// Fetching can pin before there is a CA, and the CA is made before the cluster has its name.
	named := l.Cluster != "" && l.CA != ""
	begun := len(l.Nodes)+len(l.Etcd) == 0 && l.Cluster == "" && (l.CA != "" || len(l.Artifacts)+len(l.Images) > 0)
	if !named && !begun || l.Epoch < 0 {
		return errors.New("it names no cluster or no CA, or its epoch is negative")
	}
	for _, url := range slices.Sorted(maps.Keys(l.Artifacts)) {
		if !hexDigest.MatchString(l.Artifacts[url]) {
			return fmt.Errorf("the digest of %q is not 64 hex digits in lower case", url)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.Images)) {
		image := l.Images[name]
		digest, prefixed := strings.CutPrefix(image.Digest, "sha256:")
		malformed := func(d string) bool { return !hexDigest.MatchString(d) }
		if image.Digest != "" && (!prefixed || malformed(digest)) || slices.ContainsFunc(slices.Collect(maps.Values(image.Archives)), malformed) {
			return fmt.Errorf("a digest of the image %q is not a SHA-256 in lower-case hex", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.Nodes)) {
		if n := l.Nodes[name]; n.Generation < 1 || n.Serial < 0 {
			return fmt.Errorf("the node %q has no valid serial and generation", name)
		}
	}
	return nil
}

// Check returns an error unless the lock, a cluster file and secrets belong to one cluster.
func (l Lock) Check(c *Cluster, secrets *pki.Secrets) error {
	root, err := secrets.Trust()
	switch {
	case err != nil:
		return err
	case l.CA != "" && l.CA != root.Fingerprint():
		return fmt.Errorf("the secrets file is another cluster's: its CA is %s, and the lock file names %s; restore this cluster's secrets file, or run `rekindle lock --afresh` to start a new cluster", root.Fingerprint(), l.CA)
	case l.Cluster != "" && l.Cluster != c.Name():
		return fmt.Errorf("the cluster file is for %q, and the lock file beside it for %q; %s", c.Name(), l.Cluster, renameRemedy)
	case secrets.Cluster != "" && secrets.Cluster != c.Name():
		return fmt.Errorf("the cluster file is for %q, and the secrets file beside it for %q; %s", c.Name(), secrets.Cluster, renameRemedy)
	}
	return nil
}

// checkKeys refuses keys other than those that the machines have. A config with them would pass for
// unchanged, since plans hold no key.
func (l Lock) checkKeys(secrets *pki.Secrets) error {
	switch step := secrets.Rotation.Step; {
	case step > l.Stage.Step:
		return nil // a rotation writes the secrets file first
	case step < l.Stage.Step:
		return errors.New("the secrets file is older than the lock file; get the one that `rekindle rotate` last wrote")
	}
	var changed []string
	for name, fingerprint := range secrets.Fingerprints() {
		if was, known := l.Keys[name]; known && was != fingerprint {
			changed = append(changed, name)
		}
	}
	if slices.Sort(changed); len(changed) == 0 {
		return nil
	}
	return fmt.Errorf("the secrets file has been edited: it holds other %s than the cluster's configs, and a machine with those "+
		"would not fit the rest; restore the file, or run `rekindle lock --afresh` if no machine runs the earlier configs",
		strings.Join(changed, " and "))
}

// WithKeys returns the lock for configs that are made with some secrets. A new root ends every credential.
func (l Lock) WithKeys(secrets *pki.Secrets) Lock {
	r := secrets.Rotation
	if r.Is(pki.RootKind, pki.DropPhase) && r.Stage != l.Stage {
		l.Credentials = nil
	}
	l.Keys, l.Stage = secrets.Fingerprints(), r.Stage
	return l
}

// Pins returns a lock that has only the pins of this one.
func (l Lock) Pins() Lock { return Lock{Artifacts: l.Artifacts, Images: l.Images}.Clone() }

const renameRemedy = "a cluster's name cannot change, so put it back, or move the cluster file to a folder of its own and run `rekindle init` there for a new cluster"

// Marshal returns the lock file.
func (l Lock) Marshal() ([]byte, error) {
	data, err := json.MarshalIndent(lockFile{Format: lockFormat, Lock: l.Clone()}, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("encoding the lock file: %w", err)
	}
	return append(data, '\n'), nil
}

// WithRemoved returns the lock after a node's identity of that generation was removed from the
// running cluster. If the name is still declared, the next Generate gives it a new identity. The name may
// be that in the tombstone of a credential.
func (l Lock) WithRemoved(name string, generation int) Lock {
	l = l.Clone()
	if holder, isCredential := pki.RevokedName(name); isCredential {
		c := l.Credentials[holder]
		c.Revoked = max(c.Revoked, generation)
		return l.WithCredential(holder, c)
	}
	if n := l.Nodes[name]; generation >= max(n.Generation, 1) {
		l.Nodes[name] = LockedNode{Serial: n.Serial, Generation: generation, Removed: true, Pool: n.Pool}
		delete(l.Etcd, name)
	}
	return l
}

// Revocations returns the tombstones of credentials, sorted by name.
func (l Lock) Revocations() (tombstones []plan.Tombstone) {
	for _, name := range slices.Sorted(maps.Keys(l.Credentials)) {
		if id := (pki.Holder{Name: name, Issued: l.Credentials[name].Revoked}).Identity(); id.Generation > 0 {
			tombstones = append(tombstones, plan.Tombstone{Name: id.Name, Generation: id.Generation})
		}
	}
	return tombstones
}

// WithCredential returns the lock with another history for a name.
func (l Lock) WithCredential(name string, c LockedCredential) Lock {
	l = l.Clone()
	l.Credentials = cloned(l.Credentials)
	l.Credentials[name] = c
	return l
}

// Clone returns a copy that shares nothing. Only the maps that the file may leave out can be nil in it.
func (l Lock) Clone() Lock {
	l.Firstboot, l.Artifacts, l.Etcd, l.Nodes = cloned(l.Firstboot), cloned(l.Artifacts), cloned(l.Etcd), cloned(l.Nodes)
	l.Keys, l.Issuers, l.Images = maps.Clone(l.Keys), slices.Clone(l.Issuers), maps.Clone(l.Images)
	l.Credentials = maps.Clone(l.Credentials)
	for name, image := range l.Images {
		l.Images[name] = LockedImage{Digest: image.Digest, Archives: cloned(image.Archives)}
	}
	return l
}

func cloned[V any](m map[string]V) map[string]V {
	c := make(map[string]V, len(m))
	maps.Copy(c, m)
	return c
}

// nextGeneration returns the generation of a declared name's identity.
func (n LockedNode) nextGeneration() int {
	if n.Removed || n.Generation == 0 {
		return n.Generation + 1
	}
	return n.Generation
}

// withPlan returns the history of a declared name once its plan is known.
func (n LockedNode) withPlan(hash string) LockedNode {
	next := LockedNode{Serial: n.Serial, Plan: hash, Generation: n.nextGeneration()}
	if hash != n.Plan {
		next.Serial++
	}
	return next
}

// checkEtcd refuses etcd nodes that keep no majority of the lock's. Such a set could all be blank
// at once and found a second cluster, while the old one keeps its quorum. A node that has another
// address counts as another node, since the rest would look for it in vain.
func (l Lock) checkEtcd(members []*spec.Node, found *spec.Findings) {
	kept, named := 0, 0
	for _, n := range members {
		if l.Etcd[n.Name].IsValid() {
			named++
		}
		if l.Etcd[n.Name] == n.IP() {
			kept++
		}
	}
	if len(l.Etcd) == 0 || kept > len(l.Etcd)/2 {
		return
	}
	var before []string
	for _, name := range slices.Sorted(maps.Keys(l.Etcd)) {
		before = append(before, fmt.Sprintf("%s at %s", name, l.Etcd[name]))
	}
	remedy := "go in steps: add, change or `rekindle remove` one etcd node, generate, and let it join before the next"
	if named > len(l.Etcd)/2 {
		remedy += "; to move the machines together, run `rekindle renumber`"
	}
	found.Error(members[0].Pos,
		fmt.Sprintf("the etcd nodes keep %d of the %d in the lock file (%s), which is no majority, so their configs could found a second cluster", kept, len(l.Etcd), strings.Join(before, ", ")),
		remedy+"; or, if no machine runs the earlier configs, run `rekindle lock --afresh`")
}
