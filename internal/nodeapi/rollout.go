package nodeapi

import (
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// A change reaches a cluster like this:
//
//  1. The operator uploads what nodes cannot download to each control-plane node, and publishes
//     every owner's sealed plan through one of them. An owner is a declared node or a pool. That
//     begins a Rollout, and the operator only watches from then on.
//  2. One control-plane node, elected through etcd, conducts it. It offers each node its plan, and
//     the node downloads what that needs. Nodes neither poll nor write to etcd.
//  3. The conductor gives nodes their turns, after a snapshot and a drain where the change calls for
//     them. In its turn a node tries the plan, and alone decides whether to keep it or go back.
//  4. The conductor reads the outcome from the node's Status, and commits the plan or stops.
//
// The conductor also commits the plan of each node that joins, so the cluster knows it without any
// rollout. A blank node asks for its committed plan before it starts anything.
const (
	RouteRollout       Call[Nothing, Rollout]          = "GET /v1/rollout"
	RoutePublish       Route                           = "POST /v1/rollout"
	RouteRunningPlan   Call[Nothing, SealedPlan]       = "GET /v1/plan"            // control-plane nodes too
	RouteCommittedPlan Call[CommittedQuery, Committed] = "POST /v1/plan/committed" // all nodes too, about themselves
	RouteOffer         Call[SealedPlan, Nothing]       = "POST /v1/plan/offer"     // control-plane nodes too
	RouteTry           Call[Try, Nothing]              = "POST /v1/plan/turn"      // control-plane nodes too
	RouteMove          Call[Move, Nothing]             = "POST /v1/plan/move"
	RouteRekey         Call[Move, Nothing]             = "POST /v1/plan/rekey"
	RouteSafeguard     Call[Nothing, Safeguard]        = "POST /v1/safeguard" // control-plane nodes too
	RouteArtifact      Route                           = "GET /v1/artifact"   // all nodes too
	RouteUpload        Route                           = "PUT /v1/artifact"
)

// StepPlan is done once a node knows which plan to run, and has that in place.
const StepPlan StepName = "plan"

// RolloutState says how far a rollout is.
type RolloutState string

// The states. Only a moving rollout cannot be replaced.
const (
	RolloutMoving RolloutState = "moving"
	// RolloutStalled has waited for a minute or more, and goes on by itself once it can.
	RolloutStalled RolloutState = "stalled"
	// RolloutStopped is final: no node gets another turn.
	RolloutStopped RolloutState = "stopped"
	// RolloutDone has reached every node that it can. Those that were off catch up when they are
	// back, and should one of them fail, the rollout becomes stopped.
	RolloutDone RolloutState = "done"
)

// Rollout is the latest publication, and how far it has come.
type Rollout struct {
	// ID counts the publications. It is 0, and State is empty, if there was none.
	ID        int          `json:"id"`
	State     RolloutState `json:"state,omitempty"`
	Published time.Time    `json:"published,omitzero"`
	By        string       `json:"by,omitempty"`
	// KeepBarePods has its drains wait for pods that have no controller, where they would evict them.
	KeepBarePods bool `json:"keepBarePods,omitempty"`
	// Wait is what a moving or stalled rollout waits for.
	Wait Wait `json:"wait,omitzero"`
	// Failure is why it has stopped.
	Failure Failure `json:"failure,omitzero"`
	// Snapshot was taken before the first turn of an upgrade.
	Snapshot Safeguard `json:"snapshot,omitzero"`

	// Plans holds what the cluster has for each owner, also if there was no publication.
	Plans map[string]OwnerPlans `json:"plans,omitempty"`
	// Nodes are sorted by name. The list is empty until the conductor has looked at them.
	Nodes []Progress `json:"nodes,omitempty"`
}

// OwnerPlans are the plans that the cluster has for one owner. Either may be zero.
type OwnerPlans struct {
	// Published is the one in the latest publication.
	Published plan.Ref `json:"published,omitzero"`
	// Committed is the one that a reimaged node gets.
	Committed plan.Ref `json:"committed,omitzero"`
}

// Newest returns the plan with the highest serial that the cluster has seen. A publication is
// refused if it has a lower serial for the owner, or the same serial with another hash.
func (o OwnerPlans) Newest() plan.Ref {
	if o.Committed.Serial > o.Published.Serial {
		return o.Committed
	}
	return o.Published
}

// Phase is where one node stands in a rollout.
type Phase string

// The phases.
const (
	PhaseDownloading Phase = "downloading"
	PhaseWaiting     Phase = "waiting" // for its turn
	PhaseDraining    Phase = "draining"
	PhaseTrying      Phase = "trying"
	// PhaseApplying means that it has kept its new plan, and has yet to get all of its manifests applied.
	PhaseApplying Phase = "applying"
	// PhaseCurrent means that it runs the published plan, or a newer one.
	PhaseCurrent Phase = "current"
	// PhaseSkipped means that it is off, or broken and unable to download. It catches up.
	PhaseSkipped Phase = "skipped"
	// PhaseReimage means that it can get the plan only by a reimage.
	PhaseReimage Phase = "needs-reimage"
	PhaseFailed  Phase = "failed"
)

// Progress is one node's part in a rollout.
type Progress struct {
	Name  string `json:"name"`
	Phase Phase  `json:"phase"`
	// Serial is that of the plan which it last ran for good; 0 if it has not answered.
	Serial int `json:"serial,omitempty"`
	// Wait is what it waits for, if there is more to say than the phase.
	Wait Wait `json:"wait,omitzero"`
}

// Failure is a plan that a node tried and did not get healthy on. It tries it again only in a
// later rollout.
type Failure struct {
	// Rollout is the ID of the one that gave the node its turn.
	Rollout int `json:"rollout,omitempty"`
	// Node is empty if the rollout stopped for another reason, which Error then gives.
	Node string   `json:"node,omitempty"`
	Plan plan.Ref `json:"plan,omitzero"`
	// Unit is the one that kept crashing, if one did.
	Unit string `json:"unit,omitempty"`
	// Error is in the component's own words.
	Error string `json:"error"`
	// Kept is true if the node could not go back, since etcd had moved to a new minor release.
	Kept bool `json:"kept,omitempty"`
}

// Publication is the first JSON value in the body of RoutePublish. The sealed plans follow.
type Publication struct {
	// Replaces is the ID of the rollout that the operator last saw. If there is another by now, or
	// that one is moving, the answer is CodeRefused.
	Replaces int `json:"replaces"`
	// By says who published, for people.
	By string `json:"by,omitempty"`
	// KeepBarePods becomes the rollout's.
	KeepBarePods bool `json:"keepBarePods,omitempty"`
	// Plans is how many follow, so that a broken stream publishes nothing.
	Plans int `json:"plans"`
}

// PlanStatus says which plan a node runs, and why.
type PlanStatus struct {
	// Owner is the node's name, or its pool's.
	Owner string `json:"owner"`
	// Good is the plan that it runs, or during a trial the one that it would go back to.
	Good     plan.Ref      `json:"good"`
	Versions plan.Versions `json:"versions"`
	// Outline is that of the plan which is in place. It shows whether that is the cluster file's.
	Outline string `json:"outline,omitempty"`
	// Rotated are the kinds of key in the latest rotation that it knows of.
	Rotated []pki.KeyKind `json:"rotated,omitempty"`
	// Embedded is the one in its config.
	Embedded plan.Ref `json:"embedded"`
	// Why completes "it runs this plan because". It is empty while a blank node has not decided.
	Why string `json:"why,omitempty"`
	// Trial is the plan that it is trying.
	Trial plan.Ref `json:"trial,omitzero"`
	// Offer is the plan that it was last offered.
	Offer OfferStatus `json:"offer,omitzero"`
	// Failure is its last failed trial, until a later plan has passed.
	Failure Failure `json:"failure,omitzero"`
}

// OfferStatus says whether a node is ready for its turn.
type OfferStatus struct {
	Plan   plan.Ref    `json:"plan"`
	Change plan.Change `json:"change"`
	Ready  bool        `json:"ready,omitempty"`
	// Wait is set while it downloads.
	Wait Wait `json:"wait,omitzero"`
}

// SealedPlan carries the bytes that plan.Seal returned.
type SealedPlan struct {
	Sealed []byte `json:"sealed,omitempty"`
}

// Move gives a node a plan without a trial, since the old one can no longer work: by RouteMove the one for its
// machine's new address, and by RouteRekey one with the keys that a recovery needs. It can be repeated.
type Move struct {
	SealedPlan
	// DryRun only asks whether the node would take it.
	DryRun bool `json:"dryRun,omitempty"`
}

// Try tells a node to try the plan that it is ready for. It can be repeated.
type Try struct {
	Plan plan.Ref `json:"plan"`
	// Rollout is the ID. A node refuses a second turn for a plan that has failed in the same rollout.
	Rollout int `json:"rollout"`
	// LastMember is true if every other etcd member runs the plan's newer minor release of etcd. Once
	// this one does too, etcd converts its data, and the older release cannot open it.
	LastMember bool `json:"lastMember,omitempty"`
}

// CommittedQuery asks a control-plane or etcd node for an owner's committed plan.
type CommittedQuery struct {
	Owner string `json:"owner"`
	// Serial is that of the plan in the asking node's config. A plan goes only to the identity and the
	// address that it names. Any other is told that there is none if its own is newer, and else refused.
	Serial int `json:"serial,omitempty"`
}

// Committed is the answer. A node that cannot know answers CodeNotYet.
type Committed struct {
	// Sealed is empty if the cluster has none.
	SealedPlan
	// Seen is the highest serial that was published or committed for the owner.
	Seen int `json:"seen,omitempty"`
	// Published is set if a later plan than the committed one waits for the owner.
	Published *PlanSSHKeys `json:"published,omitempty"`
	// Core holds the committed versions of the control-plane and etcd nodes.
	Core map[string]plan.Versions `json:"core,omitempty"`
	// Stored holds plan.StoredDigest of their committed plans, where that is known.
	Stored []string `json:"stored,omitempty"`
	// Current is true if the answer was read with quorum. Otherwise it is from the node's disk, or
	// the node is founding, and the answer with the highest Epoch and then Revision counts.
	Current  bool  `json:"current,omitempty"`
	Epoch    int   `json:"epoch,omitempty"`
	Revision int64 `json:"revision,omitempty"`
}

// PlanSSHKeys are the SSH keys of one plan.
type PlanSSHKeys struct {
	Serial int      `json:"serial"`
	Lines  []string `json:"lines"`
}

// Safeguard is a snapshot that an etcd node keeps on its own disk.
type Safeguard struct {
	Node string `json:"node"`
	Path string `json:"path"`
}
