// Package patch brings the OS of one node after another up to date. A node does all of it by itself, whether
// the maintenance window has opened or the operator has ordered it:
//
//	checking     It asks the OS's updater what there is. With nothing to do in a window, it ends.
//	waiting      It asks a control plane for the cluster's one turn.
//	draining     It cordons its own Node, and evicts its pods.
//	installing   The updater runs, and is never cut short.
//	rebooting    If that is due, it asks again whether the cluster can spare it, and reboots.
//	verifying    It must be as healthy as before, and stay so. If not, an OS that can go back does.
//	ending       It lifts its cordon and gives the turn back, or else says what harm was done.
//
// The phase is on its disk, so it goes on after a restart or a power cut.
//
// The turn is a key in etcd, and does not run out. So an update that harms a node, or from which one never
// returns, reaches no other until the operator says so.
package patch
