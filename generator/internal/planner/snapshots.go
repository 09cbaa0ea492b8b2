package planner

import (
	"cmp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// snapshots returns nil if they are turned off.
func (n node) snapshots() *plan.Snapshots {
	s, dir := n.cluster.Etcd.Snapshots, plan.SnapshotsDir
	if s.Every == 0 {
		return nil
	}
	if n.EtcdDisk != nil {
		dir = plan.SnapshotsOnEtcdDisk
	}
	return &plan.Snapshots{Every: s.Every, Keep: s.Keep, Dir: cmp.Or(s.Dir, dir)}
}

// eviction returns the highest of the kubelet's thresholds for free disk space.
func (n node) eviction() (highest plan.Threshold) {
	for key, flag := range map[string]string{"evictionHard": "eviction-hard", "evictionSoft": "eviction-soft"} {
		flagged, _ := lastValue(n.KubeletArgs, flag)
		for signal, amount := range map[string]string{"nodefs.available": "10%", "imagefs.available": "15%"} {
			if set := n.KubeletConfig.Get(key).Get(signal); set != nil {
				amount = set.Text
			} else if key == "evictionSoft" {
				amount = ""
			}
			for _, rule := range splitList(flagged) {
				if rest, found := strings.CutPrefix(rule, signal+"<"); found {
					amount = rest
				}
			}
			// The kubelet takes 100% for "off".
			if number, isShare := strings.CutSuffix(amount, "%"); isShare && number != "100" {
				percent, _ := strconv.ParseFloat(number, 64) // the kubelet refuses any other
				highest.Percent = max(highest.Percent, percent)
			} else if size, err := resource.ParseQuantity(amount); err == nil && size.Sign() > 0 {
				highest.Bytes = max(highest.Bytes, uint64(size.Value()))
			}
		}
	}
	return highest
}
