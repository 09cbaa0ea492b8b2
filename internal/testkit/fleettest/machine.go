package fleettest

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Revision is that of a new cluster's members.
const Revision = 100

// Machine is one fake node.
type Machine struct {
	Node   fleet.Node
	Status nodeapi.Status
	// DialError fails each connection, and Hang leaves each unanswered.
	DialError error
	Hang      bool
	// Clock is how far the machine's is ahead.
	Clock time.Duration
	// Snapshot is what it streams, or was last sent.
	Snapshot []byte
	// Removals and Recoveries are those that it carried out.
	Removals   []nodeapi.Removal
	Recoveries []nodeapi.Recovery
	// Before sees each request first, and may fail it.
	Before func(nodeapi.Route) *nodeapi.Error
	// Reboot, if set, takes the place of a reboot that is over at once.
	Reboot func(nodeapi.Reboot)
	// InstallDisk is what it makes of any install.
	InstallDisk nodeapi.InstallDisk
	// Routes serves those that the fake does not.
	Routes http.Handler
	// Stubborn keeps it from following a recovery.
	Stubborn bool

	cluster *Cluster
	server  *httptest.Server
}

func rolesOf(name string) []pki.Role {
	switch kind, _, _ := strings.Cut(name, "-"); kind {
	case "cp":
		return []pki.Role{pki.ControlPlane, pki.Etcd}
	case "etcd":
		return []pki.Role{pki.Etcd}
	default:
		return []pki.Role{pki.Worker}
	}
}

func newMachine(c *Cluster, node fleet.Node, members []nodeapi.Member) *Machine {
	m := &Machine{Node: node, cluster: c, Status: nodeapi.Status{Identity: node.Identity, Cluster: "test", Serial: 1}}
	if node.Has(pki.Etcd) {
		m.Status.Steps = append(m.Status.Steps, nodeapi.Step{Name: nodeapi.StepEtcd})
		m.Status.Etcd = &nodeapi.EtcdState{
			Peer: node.Peer(), Lineage: nodeapi.Lineage{Cluster: "founded"}, Holds: nodeapi.HoldsData, HadQuorum: true,
			Running: true, Quorum: true, Members: members, Leader: members[0].Name == node.Name, Revision: Revision,
		}
	}
	if node.Has(pki.ControlPlane) {
		m.Status.Steps = append(m.Status.Steps, nodeapi.Step{Name: nodeapi.StepAPIServer})
	}
	m.Status.Steps = append(m.Status.Steps, nodeapi.Step{Name: nodeapi.StepReady})
	m.Join()
	return m
}

// Join marks every step as done.
func (m *Machine) Join() {
	m.Status.Joined = true
	for i, step := range m.Status.Steps {
		m.Status.Steps[i] = nodeapi.Step{Name: step.Name, Done: true}
	}
}

// WaitAt undoes a step and those after it.
func (m *Machine) WaitAt(name nodeapi.StepName, wait nodeapi.Wait) {
	m.Status.Joined = false
	from := slices.IndexFunc(m.Status.Steps, func(s nodeapi.Step) bool { return s.Name == name })
	for i := from; i < len(m.Status.Steps); i++ {
		m.Status.Steps[i].Done, m.Status.Steps[i].Wait = false, wait
	}
}

// PowerOff makes the address unreachable.
func (m *Machine) PowerOff() { m.DialError = syscall.EHOSTUNREACH }

// LoseQuorum leaves an etcd node with its data, and no majority.
func (m *Machine) LoseQuorum() {
	m.Status.Etcd.Quorum, m.Status.Etcd.Leader = false, false
	m.WaitAt(nodeapi.StepEtcd, nodeapi.Wait{For: "quorum"})
}

// Wipe leaves an etcd node blank.
func (m *Machine) Wipe() {
	m.Status.Etcd = &nodeapi.EtcdState{Peer: m.Node.Peer(), Holds: nodeapi.HoldsNothing}
	m.WaitAt(nodeapi.StepEtcd, nodeapi.Wait{For: "a cluster to join"})
}

// RunConfigOf has the machine answer as another node of its cluster.
func (m *Machine) RunConfigOf(name string) {
	m.serve(must.Get(ownSecrets()), pki.Identity{Name: name, Generation: 1, Roles: rolesOf(name)})
}

// RunForeignConfig has the machine answer as a node of the cluster "other".
func (m *Machine) RunForeignConfig() { m.serve(must.Get(otherSecrets()), m.Node.Identity) }

func (m *Machine) serve(secrets *pki.Secrets, id pki.Identity) {
	root := must.Get(secrets.Root())
	creds := nodeapi.Credentials{Trust: root.Trust, Certificate: must.Get(must.Get(root.Identity(id)).TLS()), Created: secrets.Created}
	mux := http.NewServeMux()
	handle := func(route nodeapi.Route, answer func(*json.Encoder, http.ResponseWriter, *http.Request) error) {
		mux.HandleFunc(string(route), func(w http.ResponseWriter, r *http.Request) {
			if m.Before != nil {
				if failure := m.Before(route); failure != nil {
					_, _ = io.Copy(io.Discard, r.Body)
					w.WriteHeader(int(failure.Code))
					_ = json.NewEncoder(w).Encode(failure)
					return
				}
			}
			if err := answer(json.NewEncoder(w), w, r); err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
			}
		})
	}
	handle(nodeapi.RouteStatus.Route(), func(out *json.Encoder, _ http.ResponseWriter, _ *http.Request) error {
		m.Status.Time = time.Now().Add(m.Clock)
		return out.Encode(m.Status)
	})
	handle(nodeapi.RouteEtcd.Route(), func(out *json.Encoder, _ http.ResponseWriter, _ *http.Request) error {
		return out.Encode(m.Status.Etcd)
	})
	handle(nodeapi.RouteSnapshot, func(_ *json.Encoder, w http.ResponseWriter, _ *http.Request) error {
		_, err := w.Write(m.Snapshot)
		return err
	})
	handle(nodeapi.RouteTombstone.Route(), func(out *json.Encoder, _ http.ResponseWriter, _ *http.Request) error {
		m.record("tombstone")
		return out.Encode(struct{}{})
	})
	handle(nodeapi.RouteReset.Route(), func(out *json.Encoder, _ http.ResponseWriter, _ *http.Request) error {
		m.record("reset")
		return out.Encode(nodeapi.Aside{Path: plan.EtcdDir + "/aside/1"})
	})
	handle(nodeapi.RouteReboot.Route(), func(out *json.Encoder, _ http.ResponseWriter, r *http.Request) error {
		var reboot nodeapi.Reboot
		if err := json.NewDecoder(r.Body).Decode(&reboot); err != nil {
			return err
		}
		if m.record("reboot"); m.Reboot != nil {
			m.Reboot(reboot)
		} else {
			m.Status.BootID += "+"
		}
		return out.Encode(nodeapi.Rebooting{})
	})
	handle(nodeapi.RouteInstallDisk.Route(), func(out *json.Encoder, _ http.ResponseWriter, _ *http.Request) error {
		return out.Encode(m.InstallDisk)
	})
	handle(nodeapi.RouteRemove.Route(), func(out *json.Encoder, _ http.ResponseWriter, r *http.Request) error {
		var removal nodeapi.Removal
		if err := json.NewDecoder(r.Body).Decode(&removal); err != nil {
			return err
		}
		if !removal.DryRun {
			m.record("remove")
			m.Removals = append(m.Removals, removal)
		}
		return out.Encode(struct{}{})
	})
	handle(nodeapi.RouteRecover, func(out *json.Encoder, _ http.ResponseWriter, r *http.Request) error {
		if err := m.recover(root.Trust, r); err != nil {
			return err
		}
		return out.Encode(nodeapi.Aside{})
	})
	handle(nodeapi.RoutePatchStop.Route(), func(out *json.Encoder, _ http.ResponseWriter, _ *http.Request) error {
		return out.Encode(m.cluster.PatchStop)
	})
	handle(nodeapi.RouteClones.Route(), m.listClones)
	handle(nodeapi.RouteForget.Route(), m.forgetClone)
	handle(nodeapi.RouteRollout.Route(), func(out *json.Encoder, w http.ResponseWriter, r *http.Request) error {
		if m.Routes != nil {
			m.Routes.ServeHTTP(w, r)
			return nil
		}
		return out.Encode(m.cluster.Rollout)
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		cmp.Or(m.Routes, http.Handler(http.NewServeMux())).ServeHTTP(w, r)
	})
	m.server = m.cluster.listen(mux, creds.ServerTLS())
}

func (m *Machine) record(what string) {
	m.cluster.Calls = append(m.cluster.Calls, m.Node.Name+" "+what)
}

// recover has every etcd node that is on follow the epoch at once.
func (m *Machine) recover(trust *pki.Trust, r *http.Request) error {
	var recovery nodeapi.Recovery
	if err := json.Unmarshal([]byte(r.Header.Get(nodeapi.RecoveryHeader)), &recovery); err != nil {
		return err
	}
	epoch, err := recovery.Epoch.Open(trust)
	if err != nil {
		return err
	}
	if m.Snapshot, err = io.ReadAll(r.Body); err != nil {
		return err
	}
	m.record("recover")
	m.Recoveries = append(m.Recoveries, recovery)
	for _, other := range m.cluster.machines {
		if other.Status.Etcd == nil || other.DialError != nil || other.Stubborn {
			continue
		}
		other.Status.Epoch = epoch.Count
		other.Status.Etcd = &nodeapi.EtcdState{
			Peer: other.Node.Peer(), Holds: nodeapi.HoldsData, Running: true, Quorum: true,
			Lineage: nodeapi.Lineage{Cluster: epoch.Cluster, Epoch: epoch.Count, Proof: recovery.Epoch},
		}
		other.Join()
	}
	return nil
}
