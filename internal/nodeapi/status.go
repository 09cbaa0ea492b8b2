package nodeapi

import (
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// StepName names one condition of a node's health.
type StepName string

// The steps, most fundamental first. A node has those that its roles call for.
const (
	StepRemoved      StepName = "removed" // only on a node that has a tombstone
	StepClock        StepName = "clock"
	StepAddress      StepName = "address"
	StepDisks        StepName = "disks"
	StepHost         StepName = "host"
	StepPackages     StepName = "packages"
	StepSettings     StepName = "settings"
	StepInstall      StepName = "install"
	StepCertificates StepName = "certificates"
	StepEtcd         StepName = "etcd"
	StepAPIServer    StepName = "api-server"
	StepControllers  StepName = "controllers"
	StepRuntime      StepName = "runtime"
	StepAPIAccess    StepName = "api-access"
	StepEnrol        StepName = "enrol"
	StepKubelet      StepName = "kubelet"
	StepNetwork      StepName = "network"
	StepReady        StepName = "ready"
	StepManifests    StepName = "manifests"
)

// ForNewConfig is what a node waits for until it is reimaged.
const ForNewConfig = "a config that fits the cluster"

// Wait explains why something is not done.
type Wait struct {
	// For completes "waiting for".
	For string `json:"for"`
	// Error is the last real error, if there was one.
	Error string `json:"error,omitempty"`
	// Remedy is what the operator can do, if anything.
	Remedy string `json:"remedy,omitempty"`
	// Underway is true while a package manager runs, or data is coming in. Error may then be that of an earlier try.
	Underway bool `json:"underway,omitempty"`
	// Progress says how much has come in.
	Progress string `json:"progress,omitempty"`
}

// Subject is For, with the progress.
func (w Wait) Subject() string {
	if w.Progress == "" {
		return w.For
	}
	return w.For + " (" + w.Progress + ")"
}

// String returns the wait as one line.
func (w Wait) String() string {
	line := "waiting for " + w.Subject()
	if w.Error != "" {
		line += ": " + w.Error
	}
	if w.Remedy != "" {
		line += "; " + w.Remedy
	}
	return line
}

// Step is the state of one condition. A step that was done can be undone again.
type Step struct {
	Name StepName `json:"name"`
	Done bool     `json:"done"`
	// Wait is set unless the step is done.
	Wait Wait `json:"wait,omitzero"`
	// Since is when Done last changed.
	Since time.Time `json:"since"`
	// FirstDone is when the step was first done in this run of firstboot.
	FirstDone time.Time `json:"firstDone,omitzero"`
	// Began is when the steps that it needs were done, so that it was first tried.
	Began time.Time `json:"began,omitzero"`
	// Waited sums up what it waited for until FirstDone, in the order in which each came up.
	Waited []Waited `json:"waited,omitempty"`
}

// Waited is the time that a step spent waiting for one thing.
type Waited struct {
	For     string  `json:"for"`
	Seconds float64 `json:"seconds"`
}

// Status is a node's own account of itself.
type Status struct {
	pki.Identity
	// Pool is set by a clone, whose Name is its own and not that of its certificate.
	Pool    string `json:"pool,omitempty"`
	Cluster string `json:"cluster"`
	Serial  int    `json:"serial"`
	// Retiring names what on the node still depends on keys that are about to be dropped.
	Retiring []string `json:"retiring,omitempty"`
	// Time is the node's clock, and Started is when this run of firstboot began.
	Time    time.Time `json:"time"`
	Started time.Time `json:"started"`
	// Booted is when the machine booted.
	Booted time.Time `json:"booted,omitzero"`
	// BootID is the kernel's.
	BootID string `json:"bootID,omitempty"`
	// System is nil on a node of release 96550ac.
	System *System `json:"system,omitempty"`
	// Patch is zero until there has been one.
	Patch Patch `json:"patch,omitzero"`
	// Joined is true while every step is done.
	Joined bool   `json:"joined"`
	Steps  []Step `json:"steps"`
	// Warnings do not keep a node from joining.
	Warnings []string `json:"warnings,omitempty"`
	// Etcd is the last observed state of an etcd node.
	Etcd *EtcdState `json:"etcd,omitempty"`
	// Revoked has, on a control plane, the generation in each tombstone of a credential, by its name.
	Revoked map[string]int `json:"revoked,omitempty"`
	// Backups is set on an etcd node that takes snapshots.
	Backups *Backups `json:"backups,omitempty"`
	// EtcdDisk is the disk that the node keeps etcd's data on, if that is not the system's.
	EtcdDisk plan.DiskSelector `json:"etcdDisk,omitzero"`
	// VIP is set on the control-plane nodes of a cluster that has one.
	VIP *VIPState `json:"vip,omitempty"`
	// Epoch is the highest that the node has seen.
	Epoch int `json:"epoch"`
	// Plan says which plan the node runs.
	Plan PlanStatus `json:"plan"`
}

// Current returns the first step that is not done.
func (s *Status) Current() (Step, bool) {
	for _, step := range s.Steps {
		if !step.Done {
			return step, true
		}
	}
	return Step{}, false
}
