package reboot

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/drain"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

var three = []string{"w-1", "cp-1", "cp-2", "cp-3"}

func TestWhatTheClusterCanSpare(t *testing.T) {
	off := func(name string) func(*bench) { return func(b *bench) { b.Machine(name).PowerOff() } }
	for name, test := range map[string]struct {
		nodes         []string
		reboot        string
		arrange       func(*bench)
		refusal, said string
	}{
		"a worker, whatever is down": {nodes: three, reboot: "w-1", arrange: off("cp-1")},
		"one of three":               {nodes: three, reboot: "cp-1"},
		"the second of three":        {nodes: three, reboot: "cp-1", arrange: off("cp-3"), refusal: "needs 2 of its 3 voters, and 1 would be left"},
		"the second of five":         {nodes: []string{"cp-1", "cp-2", "etcd-3", "etcd-4", "etcd-5"}, reboot: "etcd-3", arrange: off("etcd-5")},
		"the broken third":           {nodes: three, reboot: "cp-1", arrange: func(b *bench) { b.Machine("cp-1").LoseQuorum() }},
		"a sole control plane":       {nodes: []string{"cp-1"}, reboot: "cp-1", said: "the API is down while cp-1 is"},
		"one of two":                 {nodes: []string{"cp-1", "cp-2"}, reboot: "cp-2", said: "no voter to spare"},
		"the only API server of a cluster that has more": {
			nodes: three, reboot: "cp-1", refusal: "bring back cp-2 and cp-3 first", arrange: func(b *bench) {
				b.Machine("cp-2").WaitAt(nodeapi.StepAPIServer, nodeapi.Wait{For: "kube-apiserver"})
				b.Machine("cp-3").WaitAt(nodeapi.StepAPIServer, nodeapi.Wait{For: "kube-apiserver"})
			},
		},
		"a node of a cluster without quorum": {
			nodes: []string{"cp-1", "cp-2"}, reboot: "cp-1", said: "no pod can be moved away", arrange: func(b *bench) {
				b.Machine("cp-1").LoseQuorum()
				b.Machine("cp-2").LoseQuorum()
			},
		},
		"a machine that is off": {nodes: three, reboot: "w-1", arrange: off("w-1"), refusal: "power it on"},
		"during a rollout": {nodes: three, reboot: "w-1", refusal: "rollout 4 is changing the nodes", arrange: func(b *bench) {
			b.Rollout = nodeapi.Rollout{ID: 4, State: nodeapi.RolloutMoving}
		}},
		"while nobody can say whether there is one": {nodes: []string{"cp-1", "w-1"}, reboot: "w-1", refusal: "the disk is slow", arrange: func(b *bench) {
			b.Machine("cp-1").Before = func(route nodeapi.Route) *nodeapi.Error {
				if route == nodeapi.RouteRollout.Route() {
					return &nodeapi.Error{Code: nodeapi.CodeFailed, Message: "the disk is slow"}
				}
				return nil
			}
		}},
		"an armed machine": {nodes: three, reboot: "w-1", refusal: "reimage --cancel w-1", arrange: func(b *bench) {
			if err := b.Armings.Put("w-1", arming.New("its disk", time.Now().Add(time.Hour))); err != nil {
				b.t.Fatal(err)
			}
		}},
		"the user says no": {nodes: three, reboot: "w-1", refusal: "declined", arrange: func(b *bench) {
			b.Confirm = func(string) error { return errors.New("declined") }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, test.nodes...)
			if test.arrange != nil {
				test.arrange(b)
			}
			if err := b.reboot(test.reboot); test.refusal == "" {
				b.expect(err, "", test.reboot+" reboot")
			} else {
				b.expect(err, test.refusal)
			}
			b.expectSaid(test.said)
		})
	}
}

func TestAllGoInTurnWithTheLeaderLastOfItsKind(t *testing.T) {
	b := newBench(t, "w-1", "cp-1", "cp-2", "cp-3", "w-2")
	b.Machine("w-1").PowerOff()
	b.expect(b.reboot(), "for want of an answer: w-1", "cp-2 reboot", "cp-3 reboot", "cp-1 reboot", "w-2 reboot")
}

func TestANodeIsDrainedAndLeftToLiftItsCordon(t *testing.T) {
	b := newBench(t, three...)
	b.Kubernetes.AddNode("w-1", corev1.ConditionTrue)
	b.Kubernetes.AddPod("web", "ReplicaSet")
	b.Kubernetes.AddPod("scratch", "")
	b.expect(b.reboot("w-1"), "pass --delete-local-data; nothing was changed")
	b.DeleteLocalData = true
	b.expect(b.reboot("w-1"), "", "cordon w-1", "evict web", "evict scratch", "w-1 reboot")
	b.expectSaid("No controller will bring back shop/scratch.")
	if boot := b.Kubernetes.Node.Annotations[drain.RebootAnnotation]; boot != "first" {
		t.Errorf("the cordon names the boot %q", boot)
	}
}

func TestABudgetIsNamed(t *testing.T) {
	for name, calls := range map[string][]string{"our cordon": {"cordon w-1", "uncordon w-1"}, "the user's cordon": nil} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "cp-1", "w-1", "w-2")
			b.Kubernetes.AddNode("w-1", corev1.ConditionTrue)
			b.Kubernetes.Node.Spec.Unschedulable = calls == nil
			b.Kubernetes.AddPod("db", "StatefulSet")
			b.Kubernetes.Budgets = map[string]string{"db": "keep-db"}
			b.cues["keep-db"] = b.interrupt
			err := b.reboot("w-1", "w-2")
			b.expect(err, "budget keep-db", calls...)
			b.expect(err, "w-1 was not rebooted; not touched: w-2", calls...)
		})
	}
}

func TestQuorumIsCheckedAgainAfterTheDrain(t *testing.T) {
	b := newBench(t, three...)
	b.Kubernetes.AddNode("cp-2", corev1.ConditionTrue)
	b.cues["draining"] = b.Machine("cp-3").PowerOff
	b.cues["able to spare it"] = b.interrupt
	b.expect(b.reboot("cp-2"), "would lose quorum", "cordon cp-2", "uncordon cp-2")
}

func TestANodeThatDoesNotComeBackStopsTheRest(t *testing.T) {
	b := newBench(t, three...)
	m := b.Machine("cp-2")
	m.Reboot = func(nodeapi.Reboot) {
		m.Status.BootID = "second"
		m.WaitAt(nodeapi.StepAPIServer, nodeapi.Wait{For: "kube-apiserver to stay up", Error: "no such audit policy"})
	}
	b.cues["to stay up"] = b.interrupt
	err := b.reboot()
	b.expect(err, "no such audit policy", "cp-2 reboot")
	b.expect(err, "not touched: cp-3, cp-1 and w-1", "cp-2 reboot")
}

func TestANodeWaitsForItsTurn(t *testing.T) {
	b := newBench(t, three...)
	m := b.Machine("cp-1")
	m.Before = func(route nodeapi.Route) *nodeapi.Error {
		if route == nodeapi.RouteReboot.Route() {
			return &nodeapi.Error{Code: nodeapi.CodeNotYet, Message: "the turn is taken"}
		}
		return nil
	}
	b.cues["waiting for its turn"] = func() { m.Before = nil }
	b.expect(b.reboot("cp-1"), "", "cp-1 reboot")
}

func TestADrainEndsThoughAPodToleratesTheCordon(t *testing.T) {
	b := newBench(t, "cp-1", "w-1")
	b.Kubernetes.AddNode("w-1", corev1.ConditionTrue)
	tolerations := []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	b.Kubernetes.AddPod("operator-1", "ReplicaSet").Spec.Tolerations = tolerations
	b.cues["operator-1 to stop"] = func() {
		b.Kubernetes.AddPod("operator-2", "ReplicaSet").Spec.Tolerations = tolerations
		b.Kubernetes.AddPod("scheduled-just-before", "ReplicaSet")
	}
	b.expect(b.reboot("w-1"), "", "cordon w-1", "evict operator-1", "evict scheduled-just-before", "w-1 reboot")
}
