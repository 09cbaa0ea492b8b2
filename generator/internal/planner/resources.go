package planner

import (
	"fmt"
	"slices"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// The memory, in MiB, that pods are not given: on every node, and more for each role.
const (
	nodeMemory         = 384
	controlPlaneMemory = 768
	etcdMemory         = 256
)

// protectedMemory is how much of it the kernel never reclaims from a unit.
var protectedMemory = map[string]int{plan.FirstbootUnit: 64, plan.APIServerUnit: 640, plan.EtcdUnit: etcdMemory}

// sysctlFloors make room for a full node in a full cluster. Each pod takes two inotify instances, and the kernel
// allows 128. Each node on the link and each pod takes a neighbour's entry, and the kernel allows 1,024.
func (n node) sysctlFloors() map[string]int {
	floors := map[string]int{"fs.inotify.max_user_instances": 8192, "fs.inotify.max_user_watches": 524288}
	for _, pods := range n.cluster.Network.Pods {
		table := "net.ipv4.neigh.default."
		if pods.Addr().Is6() {
			table = "net.ipv6.neigh.default."
		}
		floors[table+"gc_thresh2"], floors[table+"gc_thresh3"] = 16384, 32768
	}
	return floors
}

func (n node) reservedMemory() int {
	mib := nodeMemory
	if n.Has(spec.ControlPlane) {
		mib += controlPlaneMemory
	}
	if n.Has(spec.EtcdMember) {
		mib += etcdMemory
	}
	return mib
}

func protect(service *section, unit string) {
	if mib := protectedMemory[unit]; mib > 0 {
		service.set("MemoryMin", fmt.Sprint(mib, "M"))
	}
}

// sliceFile lets the units' protection count, which it does only as far as their slice has it too. It
// lies where `systemctl set-property` would put it: a drop-in in the usual folder would restart the slice.
func (n node) sliceFile() plan.File {
	slice := section{name: "Slice"}
	slice.set("MemoryMin", fmt.Sprint(n.reservedMemory(), "M"))
	if n.Has(spec.ControlPlane) || n.Has(spec.EtcdMember) {
		// The pods' slice weighs some 40 for each core, and this one 100 by default.
		slice.set("CPUWeight", "1000")
	}
	return publicFile("/etc/systemd/system.control/system.slice.d/40-rekindle.conf", unitText(slice))
}

// keepsEvictionDefaults is false where reservedMemory must equal a sum that has a threshold in it.
func (n node) keepsEvictionDefaults() bool {
	return !n.kubeletSetting("reservedMemory", "reserved-memory").set
}

// kubeletResources leaves a subject to the user who has set any part of it, since the parts must agree.
func (n node) kubeletResources() document.Map {
	sets := func(key string) bool { return n.kubeletSetting(key, "").set }
	config := document.Map{}
	if n.kubeletSetting("evictionHard", "").set && n.keepsEvictionDefaults() {
		config["mergeDefaultEvictionSettings"] = true // or one threshold would turn the others off
	}
	if n.keepsEvictionDefaults() && !n.kubeletSetting("", "kube-reserved").set && !n.kubeletSetting("kubeReserved", "").has("memory") &&
		!n.kubeletSetting("systemReserved", "system-reserved").has("memory") {
		config["kubeReserved"] = document.Map{"memory": fmt.Sprint(n.reservedMemory(), "Mi")}
	}
	const gate = "GracefulNodeShutdown"
	gates, _ := lastValue(n.KubeletArgs, gatesFlag)
	off := n.KubeletConfig.Get("featureGates").Get(gate).Plain() == false || slices.Contains(splitList(gates), gate+"=false") ||
		slices.ContainsFunc(n.cluster.Kubernetes.FeatureGates, func(g spec.Gate) bool { return g.Name == gate && !g.Enabled })
	if !off && !slices.ContainsFunc([]string{"shutdownGracePeriod", "shutdownGracePeriodCriticalPods", "shutdownGracePeriodByPodPriority"}, sets) {
		// Debian's unattended-upgrades caps logind's delay at 30 seconds.
		config["shutdownGracePeriod"], config["shutdownGracePeriodCriticalPods"] = "30s", "10s"
	}
	return config
}
