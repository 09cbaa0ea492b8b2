package plan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
)

// Change is what it takes to get a node from one plan to another.
type Change struct {
	// Impossible names what differs although nothing can change it, such as "network.pods".
	Impossible []string `json:"impossible,omitempty"`
	// Reimage names what differs although only a reimage can change it, such as "os". Plans run
	// whole, so the node then takes no part of the new plan.
	Reimage []string `json:"reimage,omitempty"`
	// Restart are the units that restart, start or stop for good, sorted. It never lists firstboot's
	// own two units: firstboot starts anew for every plan, which disturbs nothing.
	Restart []string `json:"restart,omitempty"`
	// Drain is true if the pods are moved off first: the kubelet or containerd gets another release, or the node
	// other DNS servers, which a pod learns only when it is made.
	Drain bool `json:"drain,omitempty"`
	// Snapshot is true if etcd is saved first: it or the API server gets another release.
	Snapshot bool `json:"snapshot,omitempty"`
}

// Restarts reports whether a unit is among those that restart.
func (c Change) Restarts(unit string) bool { return slices.Contains(c.Restart, unit) }

// Compare returns the change between two plans of one node. newFirstboot is true if their envelopes
// name different firstboots.
func Compare(from, to *Plan, newFirstboot bool) Change {
	was, will := from.Versions(), to.Versions()
	return Change{
		Impossible: impossible(from, to),
		Reimage:    reimage(from, to),
		Restart:    restarts(from, to, newFirstboot),
		Drain:      was.Kubelet != will.Kubelet || was.Containerd != will.Containerd || !slices.Equal(from.Machine.Settings().DNS, to.Machine.Settings().DNS),
		Snapshot:   was.APIServer != will.APIServer || was.Etcd != will.Etcd,
	}
}

type difference struct {
	name    string
	differs bool
}

func named(differences ...difference) (names []string) {
	for _, d := range differences {
		if d.differs {
			names = append(names, d.name)
		}
	}
	return names
}

func impossible(from, to *Plan) []string {
	was, will := from.Cluster, to.Cluster
	servicesKnown := len(was.ServiceRanges) > 0 && len(will.ServiceRanges) > 0
	return named(
		difference{"name", was.Name != will.Name},
		difference{"network.pods", !slices.Equal(was.PodRanges, will.PodRanges)},
		difference{"network.services", servicesKnown && !slices.Equal(was.ServiceRanges, will.ServiceRanges)},
		difference{"network.dnsDomain", was.DNSDomain != will.DNSDomain},
	)
}

func reimage(from, to *Plan) []string {
	names := named(
		difference{"identity", from.Node.User() != to.Node.User()},
		difference{"roles", !slices.Equal(from.Node.Roles, to.Node.Roles)},
		difference{"address", !slices.Equal(from.Node.Addresses, to.Node.Addresses)},
		difference{"network.cni", from.Cluster.BuiltinNetwork != to.Cluster.BuiltinNetwork},
	)
	// By way of JSON, so that whatever Machine gains is compared too.
	fields := func(m Machine) (fields map[string]json.RawMessage) {
		// The firstboot that runs a plan of format 1 refuses other settings.
		if !from.Migrated {
			m = m.withoutSettings()
		}
		text, _ := json.Marshal(m) // a plan was read from JSON, or is about to become it
		_ = json.Unmarshal(text, &fields)
		return fields
	}
	return append(names, changedKeys(fields(from.Machine), fields(to.Machine))...)
}

func changedKeys[V any](from, to map[string]V) []string {
	keys := slices.Concat(slices.Collect(maps.Keys(from)), slices.Collect(maps.Keys(to)))
	slices.Sort(keys)
	return slices.DeleteFunc(slices.Compact(keys), func(key string) bool {
		was, had := from[key]
		will, has := to[key]
		return had == has && reflect.DeepEqual(was, will)
	})
}

// inputs returns, by path, a text that changes whenever what a plan puts there does.
func (p *Plan) inputs() map[string]string {
	inputs := map[string]string{}
	for _, file := range p.Files {
		inputs[file.Path] = fmt.Sprint(file.Mode, sha256.Sum256(file.Content))
	}
	for _, path := range keyPaths {
		inputs[path] = p.Keys.Digests[path]
	}
	for _, unit := range p.Units {
		inputs[unit.Path()] = fmt.Sprint(unit.Enabled, " ", unit.Content)
	}
	for _, cert := range p.Certificates {
		// A server takes up a new certificate by itself.
		if !cert.Subject.Server {
			inputs[cert.Path] = fmt.Sprint(cert.Issuer, cert.Subject)
		}
	}
	// Not the digest: pinning a download that is installed already changes no program.
	for _, artifact := range p.Artifacts {
		for _, install := range artifact.Install {
			inputs[install.Path] = artifact.URL
		}
	}
	return inputs
}

func restarts(from, to *Plan, newFirstboot bool) []string {
	changed := changedKeys(from.inputs(), to.inputs())
	var units []string
	for _, unit := range slices.Concat(from.Units, to.Units) {
		if slices.ContainsFunc(changed, func(file string) bool { return file == unit.Path() || slices.Contains(unit.Reads, file) }) {
			units = append(units, unit.Name)
		}
	}
	// A drop-in may be for a unit of the OS image.
	for _, file := range changed {
		if dir := path.Dir(file); path.Dir(dir)+"/" == (Unit{}).Path() && path.Ext(dir) == ".d" && path.Ext(strings.TrimSuffix(dir, ".d")) != "" {
			units = append(units, strings.TrimSuffix(path.Base(dir), ".d"))
		}
	}
	also := named(
		difference{BalancerUnit, newFirstboot},
		difference{TrustUnit, from.Sources.TrustedCAs != to.Sources.TrustedCAs},
		// A node whose record has changed enrols again, and these two get the new certificate.
		difference{KubeletUnit, from.SignedRecord.Signature != to.SignedRecord.Signature},
		difference{KubeProxyUnit, from.SignedRecord.Signature != to.SignedRecord.Signature},
	)
	units = append(units, slices.DeleteFunc(also, func(unit string) bool { return !to.HasUnit(unit) })...)
	if slices.Contains(units, APIServerUnit) {
		// Without their API server they would lose their election and crash.
		units = append(units, ControllerManagerUnit, SchedulerUnit)
	}
	slices.Sort(units)
	return slices.DeleteFunc(slices.Compact(units), func(unit string) bool { return unit == FirstbootUnit || unit == FetchUnit })
}

// TrustUnit adds trustedCAs to the system's store, for programs other than Rekindle's.
const TrustUnit = "rekindle-trust.service"
