package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	// clockWarning is where leases and logs begin to suffer, and clockFault where a certificate
	// from one node may not be valid yet on another.
	clockWarning = 2 * time.Second
	clockFault   = 5 * time.Minute
	// A disk is full once it has less than both of fullDisk and a hundredth left, and nearly so
	// below lowDisk and a tenth, where the kubelet begins to evict pods.
	fullDisk = 16 << 20
	lowDisk  = 10 << 30
)

// clocks compares each with the median, since this computer's may be the wrong one.
func clocks(e Evidence) []finding {
	nodes := where(e.Nodes, (*Node).Answered)
	if len(nodes) == 0 {
		return nil
	}
	// This computer has a vote too, which settles it between two nodes.
	sorted := append(slices.Clone(nodes), &Node{})
	slices.SortFunc(sorted, func(a, b *Node) int { return int(a.Offset.Milliseconds() - b.Offset.Milliseconds()) })
	median := sorted[len(sorted)/2]
	if other := sorted[(len(sorted)-1)/2]; other.Offset.Abs() < median.Offset.Abs() {
		median = other
	}
	var found []finding
	for _, n := range nodes {
		offset := n.Offset - median.Offset
		if sure := offset.Abs() - n.Slack - median.Slack; sure > clockWarning {
			f := fault(KindClock, levelHost, n, "its clock is "+fleet.DescribeOffset(offset)+" the others'", "give it a time server that it can reach (the key ntp)")
			f.Warning = sure < clockFault
			found = append(found, f)
		}
	}
	if median.Offset.Abs()-median.Slack > clockWarning {
		found = append(found, finding{level: levelHost, Cause: Cause{
			Kind: KindClock, Warning: true, Text: "this computer's clock is " + fleet.DescribeOffset(-median.Offset) + " the nodes'", Remedy: "check NTP here and on the nodes",
		}})
	}
	return found
}

func disks(e Evidence) []finding {
	var found []finding
	for _, n := range e.Nodes {
		for _, disk := range n.Exam.Disks {
			name, remedy := "the disk of "+list(disk.Paths), "free some space on it, or make it larger"
			if slices.Contains(disk.Paths, plan.EtcdDir) {
				remedy += "; old data in " + plan.EtcdDir + "/aside can be deleted once the cluster is well"
			}
			switch {
			case disk.NoInodes:
				found = append(found, fault(KindDisk, levelHost, n, name+" is full: it has no inodes left", "delete files on it"))
			case disk.Free < min(fullDisk, disk.Total/100):
				found = append(found, fault(KindDisk, levelHost, n, name+" is full, at "+size(disk.Total), remedy))
			case disk.Free < min(lowDisk, disk.Total/10):
				found = append(found, warning(KindDisk, levelHost, n, fmt.Sprintf("%s has only %s of %s left", name, size(disk.Free), size(disk.Total)), remedy))
			}
		}
	}
	return found
}

// certificates names the one of each node, and each CA, that ends first by the node's own clock.
func certificates(e Evidence) []finding {
	var found []finding
	for _, n := range e.Nodes {
		due := slices.DeleteFunc(slices.Clone(n.Exam.Certificates), func(c nodeapi.Certificate) bool { return n.Status.Time.Before(c.Overdue) })
		if len(due) == 0 {
			continue
		}
		first := slices.MinFunc(due, func(a, b nodeapi.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
		remedy := "it should have been renewed: check the node's clock, and see `rekindle logs NODE`"
		if first.CA {
			remedy = "a CA cannot be renewed: check the node's clock, and move to a cluster with new secrets"
		}
		when := first.NotAfter.UTC().Format(time.RFC3339)
		if n.Status.Time.After(first.NotAfter) {
			found = append(found, fault(KindCertificate, levelInstall, n, "the certificate "+first.Path+" expired at "+when, remedy))
		} else {
			found = append(found, warning(KindCertificate, levelInstall, n, "the certificate "+first.Path+" expires at "+when, remedy))
		}
	}
	return found
}

var unitLevels = map[string]level{
	plan.EtcdUnit: levelEtcd, plan.APIServerUnit: levelAPIServer,
	plan.ControllerManagerUnit: levelControllers, plan.SchedulerUnit: levelControllers,
	plan.ContainerdUnit: levelAccess, plan.BalancerUnit: levelAccess,
	plan.KubeletUnit: levelKubelet, plan.KubeProxyUnit: levelReady,
}

func failingUnits(e Evidence) []finding {
	var found []finding
	for _, n := range e.Nodes {
		for _, unit := range n.Exam.FailingUnits {
			name := strings.TrimSuffix(unit.Name, ".service")
			f := fault(KindUnit, levelAside, n, name+" fails: "+unit.Error, "put right what it complains of; `rekindle logs NODE "+name+"` has the rest")
			if at, ours := unitLevels[unit.Name]; ours {
				// These two exit by design when they lose their API server.
				f.level, f.symptom = at, at == levelControllers
			}
			found = append(found, f)
		}
	}
	return found
}

var stepKinds = map[nodeapi.StepName]Kind{
	nodeapi.StepRemoved: KindRemoved, nodeapi.StepClock: KindClock, nodeapi.StepAddress: KindAddress,
	nodeapi.StepInstall: KindDownload, nodeapi.StepCertificates: KindCertificate, nodeapi.StepEtcd: KindEtcd,
}

// waits returns what each node that answers says of itself.
func waits(e Evidence) []finding {
	var found []finding
	for i, row := range e.Status.Nodes {
		n := e.Nodes[i]
		if row.Joined || !n.Answered() {
			continue
		}
		f := fault(KindWait, levelOf(row.Step), n, nodeapi.Wait{For: row.Wait.For, Error: row.Wait.Error, Progress: row.Wait.Progress}.String(), row.Wait.Remedy)
		if kind, special := stepKinds[row.Step]; special {
			f.Kind = kind
		}
		f.Underway = (row.Step == nodeapi.StepInstall || row.Wait.Underway) && row.Wait.Error == ""
		// The steps before etcd need no other node, and nor do packages.
		f.symptom, f.brief = f.level >= levelEtcd && row.Step != nodeapi.StepPackages, nodeapi.Wait{For: row.Wait.For}.String()
		found = append(found, f)
	}
	return found
}

func kubeletPaths(e Evidence) []finding {
	var found []finding
	for _, n := range where(e.Nodes, func(n *Node) bool { return nodeapi.IsCode(n.KubeletError, nodeapi.CodeNotYet) }) {
		f := fault(KindKubelet, levelReady, n, fmt.Sprintf("the API server of %s does not reach its kubelet: %v", n.KubeletFrom, n.KubeletError),
			"see `rekindle logs NODE kubelet`")
		f.symptom, f.brief = true, "the API server does not reach its kubelet, so logs and exec fail"
		found = append(found, f)
	}
	return found
}

func machineIDs(e Evidence) []finding {
	holders := map[string][]*Node{}
	for _, n := range e.Nodes {
		holders[n.Exam.MachineID] = append(holders[n.Exam.MachineID], n)
	}
	var found []finding
	for _, n := range e.Nodes {
		if id := n.Exam.MachineID; id != "" && len(holders[id]) > 1 {
			found = append(found, warning(KindMachineID, levelAside, n, "they share a machine ID (its hash is "+id+"); Rekindle does not mind, but DHCP may give them one address",
				"empty /etc/machine-id in the template that they were cloned from, and reimage them"))
		}
	}
	return found
}

func notices(e Evidence) []finding {
	var found []finding
	for _, n := range e.Nodes {
		for _, notice := range n.Status.Warnings {
			if len(n.Exam.Etcd.Alarms) > 0 && strings.Contains(notice, "alarm:") {
				continue // etcdSpace says it better
			}
			text, remedy, _ := strings.Cut(notice, "; ")
			found = append(found, warning(KindNotice, levelAside, n, text, remedy))
		}
	}
	return found
}
