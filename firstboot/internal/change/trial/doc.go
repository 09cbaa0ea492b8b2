// Package trial decides which plan one node runs, and moves the node from plan to plan. The cluster's
// side of a change is the package rollout.
//
// The node's State is on its disk, and is written before the machine is touched, so a power cut at any
// point is harmless. It is one of these:
//
//	blank        Why is empty. The node has just been imaged, and asks the control-plane and etcd nodes
//	             for its committed plan. Choose picks that, the plan in its config, or neither.
//	             Until it has one it starts no part of Kubernetes.
//	settled      Good is the plan that it runs. It may be offered a newer one, and downloads what that
//	             needs. An offer is not stored: the conductor repeats it. If the cluster was upgraded
//	             twice or got new keys while it was off, MayJoin has it take its committed plan without a
//	             trial. So does the operator, by Move for a new address and by Rekey in a recovery.
//	trying       Trial is set, since the conductor has given it its turn. firstboot starts anew with
//	             the new plan and puts it in place.
//	going back   Trial.Failure is set. The good plan is put in place again, and the node is then
//	             settled, with a Failure that the conductor reads.
//
// The Guard ends a trial. It is the last good firstboot, in a systemd unit of its own, so neither the new
// plan nor a new firstboot can keep it from going back, and it asks nobody. It keeps the plan once the
// node has stayed as healthy as it was before, and goes back if a unit keeps crashing or time runs out.
// The one exception is the last etcd member to start on a new minor release. etcd then converts its
// data, so that node keeps the plan even if it fails.
package trial
