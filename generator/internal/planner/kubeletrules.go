package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// This file has the kubelet's rules between settings, each of which ends it as it starts.

// kubeletSetting is what the user has set, in the config or by the flag that overrides it.
type kubeletSetting struct {
	name string
	// text is a scalar, or the items of a list or the keys of a map with commas between.
	text string
	pos  spec.Pos
	set  bool
}

func (s kubeletSetting) has(item string) bool { return slices.Contains(splitList(s.text), item) }

func (s kubeletSetting) number(fallback int) int {
	if n, err := strconv.Atoi(s.text); err == nil {
		return n
	}
	return fallback
}

func (s kubeletSetting) duration() time.Duration {
	d, _ := time.ParseDuration(s.text) // the check of types reports it
	return d
}

func (n node) kubeletSetting(key, flag string) kubeletSetting {
	var flagged *kubeletSetting
	for _, arg := range n.KubeletArgs {
		if flagName(arg) != flag {
			continue
		}
		keys := splitList(arg.Value)
		for i, item := range keys {
			if at := strings.IndexAny(item, "=<"); at >= 0 {
				keys[i] = item[:at]
			}
		}
		// The kubelet merges the repeats of a map or a list.
		if flagged != nil && (strings.ContainsAny(arg.Value, "=<") || flag == "enforce-node-allocatable") {
			keys = append(splitList(flagged.text), keys...)
		}
		flagged = &kubeletSetting{"--" + flag, strings.Join(keys, ","), arg.Pos, arg.Value != ""}
	}
	if flagged != nil {
		return *flagged
	}
	v := n.KubeletConfig
	for part := range strings.SplitSeq(key, ".") {
		v = v.Get(part)
	}
	if v == nil || v.Kind == spec.Null {
		return kubeletSetting{name: key}
	}
	parts := []string{v.Text}
	for _, item := range v.Items {
		parts = append(parts, cmp.Or(item.Text, "an item"))
	}
	for _, f := range v.Fields {
		parts = append(parts, f.Key)
	}
	text := strings.Trim(strings.Join(parts, ","), ",")
	return kubeletSetting{key, text, v.Pos, text != ""}
}

var evictionSignals = []string{
	"memory.available", "allocatableMemory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree",
	"containerfs.available", "containerfs.inodesFree", "pid.available",
}

func (n node) checkKubeletRules(found *spec.Findings) {
	if n.KubeletConfig == nil && len(n.KubeletArgs) == 0 {
		return
	}
	get := n.kubeletSetting
	refuse := func(broken bool, s kubeletSetting, why, remedy string) {
		if broken {
			found.Error(s.pos, "the kubelet does not start with this "+s.name+", since "+why, remedy)
		}
	}
	among := func(s kubeletSetting, values ...string) {
		for _, item := range splitList(s.text) {
			refuse(!slices.Contains(values, item), s, fmt.Sprintf("it knows no %q there", item), "use "+strings.Join(values, ", "))
		}
	}
	cpu, memory := get("cpuManagerPolicy", "cpu-manager-policy"), get("memoryManagerPolicy", "memory-manager-policy")
	enforced, cpus := get("enforceNodeAllocatable", "enforce-node-allocatable"), get("reservedSystemCPUs", "reserved-cpus")
	soft, grace := get("evictionSoft", "eviction-soft"), get("evictionSoftGracePeriod", "eviction-soft-grace-period")
	among(cpu, "none", "static")
	among(memory, "None", "Static")
	among(get("topologyManagerPolicy", "topology-manager-policy"), "none", "best-effort", "restricted", "single-numa-node")
	among(get("topologyManagerScope", "topology-manager-scope"), "container", "pod")
	among(get("hairpinMode", "hairpin-mode"), "none", "hairpin-veth", "promiscuous-bridge")
	among(get("memorySwap.swapBehavior", ""), "NoSwap", "LimitedSwap")
	among(enforced, "none", "pods", "system-reserved", "kube-reserved", "system-reserved-compressible", "kube-reserved-compressible")
	among(get("evictionHard", "eviction-hard"), evictionSignals...)
	among(soft, evictionSignals...)

	reservesCPU := cpus.set || get("kubeReserved", "kube-reserved").has("cpu") || get("systemReserved", "system-reserved").has("cpu")
	refuse(cpu.text == "static" && !reservesCPU, cpu, "no CPU is reserved", "set reservedSystemCPUs, or cpu under kubeReserved or systemReserved")
	refuse(memory.text == "Static" && !get("reservedMemory", "reserved-memory").set, memory, "no memory is reserved by NUMA node", "set reservedMemory")
	for _, who := range []string{"system", "kube"} {
		cgroup := get(who+"ReservedCgroup", who+"-reserved-cgroup")
		refuse((enforced.has(who+"-reserved") || enforced.has(who+"-reserved-compressible")) && !cgroup.set, enforced, "it has no cgroup to enforce it on", "set "+cgroup.name)
		refuse(cgroup.set && cpus.set, cgroup, "it excludes "+cpus.name, "keep one of them")
	}
	refuse(enforced.has("none") && enforced.text != "none", enforced, "none excludes the rest", "keep one of them")
	system := get("systemCgroups", "system-cgroups")
	refuse(system.set && !get("cgroupRoot", "cgroup-root").set, system, "it needs cgroupRoot", "set that too")
	for _, signal := range splitList(soft.text) {
		refuse(!grace.has(signal), soft, signal+" has no grace period", "give it one under evictionSoftGracePeriod")
	}

	low, high := get("imageGCLowThresholdPercent", "image-gc-low-threshold"), get("imageGCHighThresholdPercent", "image-gc-high-threshold")
	refuse(low.number(80) >= high.number(85), cmp.Or(ifSet(high), low), fmt.Sprintf("the low threshold, %d, is not below the high one, %d", low.number(80), high.number(85)), "set both")
	pulls := get("maxParallelImagePulls", "")
	refuse(pulls.number(1) > 1 && get("serializeImagePulls", "serialize-image-pulls").text == "true", pulls, "serializeImagePulls is true", "set that to false")
	files := get("containerLogMaxFiles", "container-log-max-files")
	refuse(files.number(2) < 2, files, "it rotates between two files at the least", "write 2 or more")
	whole, critical := get("shutdownGracePeriod", ""), get("shutdownGracePeriodCriticalPods", "")
	refuse(critical.duration() > whole.duration(), critical, "it is a part of shutdownGracePeriod", "set that to as much or more")
	refuse(whole.duration() > 0 && get("shutdownGracePeriodByPodPriority", "").set, whole, "it excludes shutdownGracePeriodByPodPriority", "keep one of them")
}

func ifSet(s kubeletSetting) kubeletSetting {
	if !s.set {
		return kubeletSetting{}
	}
	return s
}
