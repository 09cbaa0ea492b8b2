package nodeapi

import (
	"context"
	"net/netip"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// MaxTargets bounds the targets of one ExamineQuery.
const MaxTargets = 128

// ProbedPorts are the only ports that a node can be asked to probe.
func ProbedPorts() []uint16 {
	return []uint16{plan.EtcdClientPort, plan.EtcdPeerPort, plan.NodeAPIPort, plan.APIServerPort, plan.KubeletPort}
}

// ExamineQuery has a node look at itself, and at its paths to other nodes.
type ExamineQuery struct {
	Targets []Target `json:"targets,omitempty"`
	// PathsOnly leaves the node itself out.
	PathsOnly bool `json:"pathsOnly,omitempty"`
	// Missing names nodes that do not answer at their declared address.
	Missing []string `json:"missing,omitempty"`
	// Traffic is to be tried as by a pod.
	Traffic *Traffic `json:"traffic,omitempty"`
}

// Target is another node, and the TCP ports on it to connect to.
type Target struct {
	plan.Peer
	Ports []uint16 `json:"ports"`
}

// Examination is what a node has measured. It holds facts, and leaves judging them to the operator.
type Examination struct {
	Paths []Path `json:"paths,omitempty"`
	// Callers has the address from which each of the missing nodes last called, if it did.
	Callers map[string]netip.Addr `json:"callers,omitempty"`
	Traffic *TrafficReport        `json:"traffic,omitempty"`

	// MachineID is a hash, since systemd asks that the ID itself stay on the machine.
	MachineID string `json:"machineID,omitempty"`
	// Listening are those of ProbedPorts that are open on the node's own address.
	Listening    []uint16      `json:"listening,omitempty"`
	Disks        []Disk        `json:"disks,omitempty"`
	Certificates []Certificate `json:"certificates,omitempty"`
	FailingUnits []FailingUnit `json:"failingUnits,omitempty"`
	Policy       Policy        `json:"policy,omitzero"`
	// Etcd is set if the node's member answers.
	Etcd EtcdSpace `json:"etcd,omitzero"`
	// Sync is the median time that a small write to etcd's disk takes to be durable.
	Sync time.Duration `json:"sync,omitempty"`
}

// Policy says whether a node enforces NetworkPolicies.
type Policy struct {
	State PolicyState `json:"state"`
	Error string      `json:"error,omitempty"`
}

// PolicyState is empty for a firstboot that knows nothing of policies.
type PolicyState string

// The states.
const (
	PolicyEnforced PolicyState = "enforced"
	PolicyOff      PolicyState = "off"
	// PolicyUnread means that the node may not list the policies.
	PolicyUnread PolicyState = "unread"
	// PolicyNoQueue means that the kernel cannot hand connections to the enforcer.
	PolicyNoQueue    PolicyState = "no-queue"
	PolicyNoEnforcer PolicyState = "no-enforcer"
)

// Path is what came of probing a target.
type Path struct {
	To    plan.Peer `json:"to"`
	Ports []Probe   `json:"ports"`
	// Loss is set if the path drops large packets.
	Loss PacketLoss `json:"loss,omitzero"`
}

// Probe is one attempt to connect.
type Probe struct {
	Port    uint16  `json:"port"`
	Outcome Outcome `json:"outcome"`
}

// Outcome is how a probe ended.
type Outcome string

// The outcomes.
const (
	PortOpen Outcome = "open"
	// PortRefused means that nothing listens, or that a firewall pretends so.
	PortRefused Outcome = "refused"
	// PortSilent means that no answer came from the machine.
	PortSilent Outcome = "silent"
)

// Disk is a file system that the node depends on.
type Disk struct {
	// Paths are the folders on it that matter.
	Paths []string `json:"paths"`
	Free  uint64   `json:"free"`
	Total uint64   `json:"total"`
	// NoInodes is true if it can hold no more files.
	NoInodes bool `json:"noInodes,omitempty"`
}

// Certificate says when one of the node's certificates ends.
type Certificate struct {
	Path     string    `json:"path"`
	NotAfter time.Time `json:"notAfter"`
	// Overdue is when it should long have been replaced.
	Overdue time.Time `json:"overdue"`
	CA      bool      `json:"ca,omitempty"`
}

// FailingUnit is a unit that has failed, or keeps crashing.
type FailingUnit struct {
	Name string `json:"name"`
	// Error is the program's own first error.
	Error string `json:"error"`
}

// EtcdSpace is how full a member's database is, in bytes.
type EtcdSpace struct {
	Size  int64 `json:"size"`
	InUse int64 `json:"inUse"`
	Quota int64 `json:"quota"`
	// Alarms are those of the whole cluster, such as NOSPACE.
	Alarms []EtcdAlarm `json:"alarms,omitempty"`
	// Defragmenting is true from before the member asks the others for its turn, until that is over.
	Defragmenting bool `json:"defragmenting,omitempty"`
}

// EtcdAlarm is an alarm, and the member that it is about.
type EtcdAlarm struct {
	Name     string `json:"name"`
	MemberID uint64 `json:"memberID,string"`
}

// AlarmNoSpace is raised by a member whose database has reached its quota.
const AlarmNoSpace = "NOSPACE"

// Examine has the node take its measurements. That lasts up to ExamineTime.
func (c *Client) Examine(ctx context.Context, query ExamineQuery) (Examination, error) {
	examination, _, err := call(ctx, c, RouteExamine, query)
	return examination, err
}

// ExamineTime is the longest that a node works on one query.
const ExamineTime = 8 * time.Second
