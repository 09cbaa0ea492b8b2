package planner

import (
	"cmp"
	"fmt"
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
	// The kubelet's own hold unless there are others, or as well as those if it is told to merge them.
	if _, flagged := lastValue(n.KubeletArgs, "eviction-hard"); !flagged && n.KubeletConfig.Get("evictionHard") == nil ||
		n.KubeletConfig.Get("mergeDefaultEvictionSettings").Plain() == true {
		highest.Percent = 15
	}
	for key, flag := range map[string]string{"evictionHard": "eviction-hard", "evictionSoft": "eviction-soft"} {
		flagged, _ := lastValue(n.KubeletArgs, flag)
		for _, signal := range []string{"nodefs.available", "imagefs.available"} {
			amount := fmt.Sprint(n.KubeletConfig.Get(key).Get(signal).Plain())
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
