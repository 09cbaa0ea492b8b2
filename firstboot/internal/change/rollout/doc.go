// Package rollout is the cluster's side of a change: the plans that etcd keeps, their publication, and
// the conductor, which gives nodes their turns. Each node's own side is the package trial.
//
// etcd holds two plans for each owner, which is a declared node or a pool. The published plan is the
// one in the operator's latest publication. The committed plan is the newest that has worked on one of
// the owner's machines, and is what a reimaged machine gets.
//
// One control plane is elected conductor. In each round it observes the nodes, calls Decide, stores the
// Record, and then acts. The Record holds all that the next conductor needs, so any of them can die at
// any point. A rollout is in one of four states:
//
//	moving    nodes are taking their turns; only in this state can it not be replaced
//	stalled   it has made no progress for a minute, and moves again by itself when it can
//	done      every node that answers has the plan; one that was off takes its turn when it is back
//	stopped   a node has failed its trial, or the cluster was recovered; no node gets another turn
//
// Within it, each node goes through these phases:
//
//	downloading → waiting → draining → trying → applying → current
//	                                          ↘ failed, which stops the rollout
//
// Draining is left out unless the kubelet or containerd gets a new release. Applying is for
// control planes, whose manifests may wait for an add-on: that holds up the end, and no turn. A node that is off is
// skipped, and one whose plan differs in what only a reimage can change needs-reimage; neither holds
// up the others.
//
// Control planes go first and one at a time, then etcd nodes, then workers. The first worker with each
// kind of change goes alone, and after it a tenth of the nodes at once. No turn begins unless
// quorum.Spare allows it.
package rollout
