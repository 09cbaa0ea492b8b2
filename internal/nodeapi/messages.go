// Package nodeapi is the contract of the API that firstboot serves on every node: its routes,
// its messages, its mutual TLS and its client.
package nodeapi

import (
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// The routes. The operator may call all of them, and nodes those that say so. The server's table has
// what a credential may.
const (
	RouteStatus    Call[Nothing, Status]                      = "GET /v1/status" // the node itself and control-plane nodes too
	RouteLogs      Route                                      = "GET /v1/logs"
	RouteEtcd      Call[EtcdQuery, EtcdState]                 = "POST /v1/etcd"  // etcd and control-plane nodes too
	RouteClaim     Call[Claim, Nothing]                       = "POST /v1/claim" // all nodes too
	RouteView      Route                                      = "GET /v1/view"   // all nodes too
	RouteVouch     Call[VouchQuery, Vouch]                    = "POST /v1/vouch" // control-plane nodes too
	RouteReach     Call[ReachQuery, Nothing]                  = "POST /v1/reach" // all nodes too, about themselves
	RouteExamine   Call[ExamineQuery, Examination]            = "POST /v1/examine"
	RouteTombstone Call[plan.Signed[plan.Tombstone], Nothing] = "POST /v1/tombstone"
	RouteRemove    Call[Removal, Nothing]                     = "POST /v1/remove"
	RouteReset     Call[Nothing, Aside]                       = "POST /v1/reset"
	RouteWipe      Call[Nothing, Wiped]                       = "POST /v1/wipe"
	RouteSnapshot  Route                                      = "GET /v1/snapshot"
	RouteRecover   Route                                      = "POST /v1/recover"
	// RouteKubernetes is followed by a path of a control plane's API server, which it calls for the holder of a credential.
	RouteKubernetes Route = "/v1/kubernetes/"
)

// Holding is what an etcd node has on its disk.
type Holding string

// The holdings.
const (
	HoldsNothing  Holding = "nothing"
	HoldsDecision Holding = "decision"
	HoldsData     Holding = "data"
	// HoldsForeignData is data that was made under another CA.
	HoldsForeignData Holding = "foreign-data"
)

// Founder is a member of a founding decision.
type Founder struct {
	plan.Peer
	Nonce string `json:"nonce"`
}

// Member is an entry in etcd's member list. One that has not started yet has no name.
type Member struct {
	plan.Peer
	ID      uint64 `json:"id,string"`
	Learner bool   `json:"learner,omitempty"`
}

// Lineage says which cluster data belongs to.
type Lineage struct {
	// Cluster is etcd's cluster token: the hash of the founding decision, or the epoch's.
	Cluster string `json:"cluster,omitempty"`
	Epoch   int    `json:"epoch,omitempty"`
	// Proof is the signed epoch. Whoever receives a Lineage calls Verify.
	Proof plan.Signed[plan.Epoch] `json:"proof,omitzero"`
}

// EtcdState is what an etcd node holds and sees.
type EtcdState struct {
	plan.Peer
	Lineage
	Holds Holding `json:"holds"`
	Nonce string  `json:"nonce,omitempty"`
	// Declared are the etcd nodes in the node's own plan.
	Declared []plan.Peer `json:"declared"`
	// Quiet is true if the node has listened for claims long enough, and has heard none lately.
	Quiet bool `json:"quiet,omitempty"`
	// Decision is the founding decision, on a node that stored one.
	Decision []Founder `json:"decision,omitempty"`
	// HadQuorum is true if the node ever saw its cluster work.
	HadQuorum bool `json:"hadQuorum,omitempty"`

	// Running is true if its etcd process answers.
	Running bool `json:"running,omitempty"`
	// Quorum is true if its member has just completed a linearizable read. Members is then current;
	// otherwise it is the last list that the node knew.
	Quorum   bool     `json:"quorum,omitempty"`
	Members  []Member `json:"members,omitempty"`
	MemberID uint64   `json:"memberID,string,omitempty"`
	Learner  bool     `json:"learner,omitempty"`
	Leader   bool     `json:"leader,omitempty"`
	// Revision is 0 if etcd cannot say.
	Revision int64 `json:"revision,omitempty"`
	// Space is set in the answer to an EtcdQuery.
	Space EtcdSpace `json:"space,omitzero"`
	// Error is why its etcd does not run or has no quorum.
	Error string `json:"error,omitempty"`
}

// EtcdQuery asks for an EtcdState.
type EtcdQuery struct {
	// Declared is set by etcd nodes. A set that differs from the receiver's counts as a claim.
	Declared []plan.Peer `json:"declared,omitempty"`
}

// Claim tells an etcd node that a cluster exists, so that it founds none.
type Claim struct {
	// Members are the etcd nodes that the caller knows. Only an etcd node's are used.
	Members []plan.Peer `json:"members,omitempty"`
}

// View is a control-plane node's account of the cluster. The route streams one per change.
type View struct {
	Lineage
	// Ready is true while the node's own API server is.
	Ready bool `json:"ready"`
	// Wait is why it is not.
	Wait Wait `json:"wait,omitzero"`
	// ControlPlanes and Etcd are those that have enrolled and were not removed.
	ControlPlanes []plan.Peer `json:"controlPlanes,omitempty"`
	Etcd          []plan.Peer `json:"etcd,omitempty"`
	// ClaimEvery is the pause between one node's claims that suits the cluster's size.
	ClaimEvery time.Duration `json:"claimEvery,omitempty"`
	// Revoked are the tombstones of credentials.
	Revoked []plan.Signed[plan.Tombstone] `json:"revoked,omitempty"`
	// Version is the API server's. A kubelet must not use one of an older minor release than its own.
	Version plan.Version `json:"version,omitzero"`
	// KeyStep is that of the node's keys.
	KeyStep int `json:"keyStep,omitempty"`
}

// VouchQuery asks a node whether a CSR is its own. Both values are SHA-256 digests in hex.
type VouchQuery struct {
	// Key is of the CSR's public key (PKIX), when firstboot filed it.
	Key string `json:"key,omitempty"`
	// Credential is of the certificate that filed it, when the kubelet did: the kubelet keeps a
	// pending key in memory only.
	Credential string `json:"credential,omitempty"`
}

// Vouch is the answer to a VouchQuery.
type Vouch struct {
	Mine bool `json:"mine"`
}

// ReachQuery has a control-plane node try the path from its API server to a node's kubelet.
type ReachQuery struct {
	Node string `json:"node"`
}

// Removal asks an etcd node that has quorum to retire a node: it stores the tombstone, deletes the
// record and removes the member, if there is one. It refuses with CodeRefused to break quorum or
// to remove itself, and can be repeated.
type Removal struct {
	Tombstone plan.Signed[plan.Tombstone] `json:"tombstone"`
	// Peer finds a member that has no name yet. It may be zero.
	Peer plan.Peer `json:"peer,omitzero"`
	// DryRun only checks.
	DryRun bool `json:"dryRun,omitempty"`
}

// Source is what a recovered cluster starts from.
type Source string

// The sources.
const (
	FromOwnData  Source = "self"
	FromSnapshot Source = "snapshot"
	FromNothing  Source = "empty"
)

// Recovery makes the node that the epoch names the only member of a new cluster. It travels in
// RecoveryHeader, since the body is the snapshot. It can be repeated.
type Recovery struct {
	Epoch  plan.Signed[plan.Epoch] `json:"epoch"`
	Source Source                  `json:"source"`
}

// RecoveryHeader holds a Recovery as JSON.
const RecoveryHeader = "Rekindle-Recovery"

// Aside says where a node moved its etcd data; Path is empty if it had none.
type Aside struct {
	Path string `json:"path,omitempty"`
}

// Wiped names what a node has had to leave of its keys and data.
type Wiped struct {
	Left []string `json:"left,omitempty"`
}

// LogsQuery selects lines of the node's journal.
type LogsQuery struct {
	// Unit is empty for all of Rekindle's units.
	Unit   string
	Lines  int
	Follow bool
}

// Keys that Rekindle keeps in etcd, beside Kubernetes' own.
const (
	// KeyCA holds the CA's fingerprint, so that a snapshot says whose it is.
	KeyCA = "/rekindle/v1/ca"
	// KeyRecords, KeyTombstones and KeyManifests are followed by a node's name or a content hash.
	KeyRecords    = "/rekindle/v1/records/"
	KeyTombstones = "/rekindle/v1/tombstones/"
	KeyManifests  = "/rekindle/v1/manifests/"
	// KeyRollout holds the latest, and KeyPlans is followed by the name of a plan or of a list of them.
	KeyRollout = "/rekindle/v1/rollout"
	KeyPlans   = "/rekindle/v1/plans/"
	// KeyCommitted is followed by an owner's name. KeyCore repeats the entries of control-plane and
	// etcd nodes, which every blank node needs.
	KeyCommitted = "/rekindle/v1/committed/"
	KeyCore      = "/rekindle/v1/core/"
	// KeyLatestManifest is followed by a manifest's name, and holds the hash that was last begun.
	KeyLatestManifest = "/rekindle/v1/latest-manifest/"
)

// PeersOf returns the members' names and addresses.
func PeersOf(members []Member) []plan.Peer {
	var peers []plan.Peer
	for _, member := range members {
		peers = append(peers, member.Peer)
	}
	return peers
}
