// Package status reports how a cluster's nodes are, and waits for them.
package status

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Format is the version of Report as JSON. Fields may be added without raising it.
const Format = 1

// clockTolerance is the offset from which a clock is worth a warning.
const clockTolerance = 2 * time.Second

// Report is the state of a cluster at one moment.
type Report struct {
	Format  int    `json:"format"`
	Cluster string `json:"cluster"`
	// Joined is true if every declared node is, and the clones are known and each is joined or gone.
	Joined bool `json:"joined"`
	// Epoch is the highest that a node has seen.
	Epoch int   `json:"epoch"`
	Nodes []Row `json:"nodes"`
	// VIPs holds the API's virtual address, if the nodes have one.
	VIPs []VIP `json:"vips,omitempty"`
	// Backups is nil until there is a scheduled snapshot or a bucket.
	Backups *Backups `json:"backups,omitempty"`
	// Rollout is the latest, if there was one and a control plane can say so.
	Rollout *nodeapi.Rollout `json:"rollout,omitempty"`
	// Rotation is set while one is under way.
	Rotation *Rotation `json:"rotation,omitempty"`
	// Notes are about the cluster as a whole.
	Notes []string `json:"notes,omitempty"`
	// Denied are the clones that have lately asked to enrol in vain.
	Denied []nodeapi.DeniedClone `json:"denied,omitempty"`

	// Wide adds what each node runs to the table.
	Wide bool `json:"-"`

	// uncounted is true while the clones have yet to be asked for.
	uncounted bool
	// refounded is true unless a control plane has today's keys.
	refounded bool
}

// Row is the state of one node.
type Row struct {
	Name    string      `json:"name"`
	Address netip.Addr  `json:"address"`
	Roles   []pki.Role  `json:"roles"`
	Reach   fleet.Reach `json:"reach"`
	Joined  bool        `json:"joined"`
	// Pool is set for a clone, and Gone if that is no longer at its address.
	Pool string `json:"pool,omitempty"`
	Gone bool   `json:"gone,omitempty"`
	// Power is what its BMC says, for a node that has one and does not answer.
	Power Power `json:"power,omitempty"`
	// Step is the first that is not done, on a node that answers.
	Step     nodeapi.StepName `json:"step,omitempty"`
	Wait     nodeapi.Wait     `json:"wait,omitzero"`
	EtcdRole EtcdRole         `json:"etcdRole,omitempty"`
	Warnings []string         `json:"warnings,omitempty"`
	// Differs is true if the node runs another plan than the cluster file's.
	Differs bool `json:"differs,omitempty"`
	// Keys is set if they are not the cluster's.
	Keys Keys `json:"keys,omitempty"`
	// ClockOffset is how many seconds the node's clock is ahead of the operator's.
	ClockOffset float64 `json:"clockOffsetSeconds,omitempty"`
	// Status is the node's own account.
	Status *nodeapi.Status `json:"status,omitempty"`
}

// String returns the node's name.
func (r Row) String() string { return r.Name }

// EtcdRole is a node's part in etcd.
type EtcdRole string

// The roles.
const (
	Leader      EtcdRole = "leader"
	Follower    EtcdRole = "follower"
	Learner     EtcdRole = "learner"
	NoQuorum    EtcdRole = "no-quorum"
	Stopped     EtcdRole = "stopped"
	Founding    EtcdRole = "founding"
	Blank       EtcdRole = "blank"
	ForeignData EtcdRole = "foreign-data"
)

// RoleOf returns the part of a node in some state; it is empty for the zero state.
func RoleOf(state nodeapi.EtcdState) EtcdRole {
	switch {
	case state.Holds == "":
		return ""
	case state.Holds == nodeapi.HoldsNothing:
		return Blank
	case state.Holds == nodeapi.HoldsForeignData:
		return ForeignData
	case state.Learner:
		return Learner
	case state.Quorum && state.Leader:
		return Leader
	case state.Quorum:
		return Follower
	case state.Holds == nodeapi.HoldsDecision:
		return Founding
	case state.Running:
		return NoQuorum
	default:
		return Stopped
	}
}

// New builds the report from the answers of a fleet's declared nodes and clones.
func New(f *fleet.Fleet, answers fleet.Answers) Report {
	r := Report{Format: Format, Cluster: f.Name(), Epoch: answers.Epoch(), Notes: notes(f, answers)}
	r.Denied, r.uncounted = f.Census.Denied, len(f.Pools) > 0 && !f.Census.Taken
	// A recovery that never came to life leaves nothing for the nodes to follow.
	live := 0
	if voters := answers.Voters(); len(voters) > 0 {
		live = voters[0].Etcd().Epoch
	}
	for _, answer := range answers {
		r.Nodes = append(r.Nodes, newRow(answer, live))
	}
	r.addKeys(f.Keys, answers)
	r.VIPs, r.Backups = vips(answers), backups(answers)
	r.Joined = len(r.waiting()) == 0 && !r.uncounted && f.Census.Err == nil
	return r
}

func newRow(a fleet.Answer, liveEpoch int) Row {
	row := Row{
		Name: a.Node.Name, Address: a.Node.Address, Roles: a.Node.Roles,
		Reach: a.Reach, Wait: a.Wait(), EtcdRole: RoleOf(a.Etcd()), Pool: a.Node.Pool, Gone: a.Gone(),
	}
	if a.Node.Removed && a.Reach != fleet.Asking {
		row.Wait = nodeapi.Wait{For: "nothing: it was removed", Remedy: "delete it from the cluster file, or run `rekindle generate` and reimage it"}
	}
	if !a.Answered() {
		return row
	}
	step, _ := a.Status.Current()
	row.Status, row.Joined, row.Step = &a.Status, a.Status.Joined, step.Name
	row.Warnings = slices.Clone(a.Status.Warnings)
	row.ClockOffset = a.Offset.Round(time.Millisecond).Seconds()
	if a.Offset.Abs()-a.Slack > clockTolerance {
		row.Warnings = append(row.Warnings, "its clock is "+fleet.DescribeOffset(a.Offset)+" this computer's; check NTP on both")
	}

	// A node judges itself by what it last saw. These are the cases in which we know better.
	overrule := func(step nodeapi.StepName, wait nodeapi.Wait) { row.Joined, row.Step, row.Wait = false, step, wait }
	switch {
	case a.Node.Removed:
		overrule(nodeapi.StepRemoved, row.Wait)
	case a.Status.Generation < a.Node.Generation:
		overrule(nodeapi.StepRemoved, nodeapi.Wait{
			For:    "its new config",
			Error:  fmt.Sprintf("the machine runs generation %d of its identity, which was removed", a.Status.Generation),
			Remedy: "reimage the machine with the config that `rekindle generate` last wrote",
		})
	case !row.Joined:
	case a.Status.Has(pki.Etcd) && !a.Votes():
		overrule(nodeapi.StepEtcd, nodeapi.Wait{For: "its etcd member to vote in a quorum", Error: a.Etcd().Error})
	case a.Status.Has(pki.Etcd) && a.Etcd().Epoch < liveEpoch:
		overrule(nodeapi.StepEtcd, nodeapi.Wait{For: fmt.Sprintf("its etcd member to join the cluster of recovery %d", liveEpoch)})
	case max(a.Status.Epoch, a.Etcd().Epoch) < liveEpoch:
		overrule(nodeapi.StepAPIAccess, nodeapi.Wait{For: fmt.Sprintf("the node to follow the cluster of recovery %d", liveEpoch)})
	}
	return row
}

// State is the one word for the table: the step, or why it is not known.
func (r Row) State() string {
	switch {
	case r.Gone:
		return "gone"
	case r.Power == PoweredOff:
		return "powered-off"
	case r.Power == PoweredOn:
		return "on-silent"
	case r.Reach != fleet.Answering:
		return string(r.Reach)
	case r.Joined:
		return "joined"
	default:
		return cmp.Or(string(r.Step), "starting")
	}
}

func (r Report) waiting() []Row {
	return slices.DeleteFunc(slices.Clone(r.Nodes), func(row Row) bool { return row.Joined || row.Gone })
}
