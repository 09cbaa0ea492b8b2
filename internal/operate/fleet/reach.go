package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Reach is how far a call to a machine got.
type Reach string

// The outcomes.
const (
	// Asking means that the first call is still under way.
	Asking    Reach = "asking"
	Answering Reach = "answering"
	// Off means that nothing came back from the address.
	Off Reach = "off"
	// Refusing means that the machine is up, and nothing listens on the port.
	Refusing Reach = "refusing"
	// Foreign means that a node of another cluster has the address.
	Foreign Reach = "other-cluster"
	// Misplaced means that another node of this cluster has the address.
	Misplaced Reach = "other-node"
	// Failing means that a connection was made, and brought no usable answer.
	Failing Reach = "failing"
)

func reachOf(err error) Reach {
	if err == nil {
		return Answering
	}
	if _, ok := errors.AsType[*nodeapi.ForeignError](err); ok {
		return Foreign
	}
	if _, ok := errors.AsType[*nodeapi.WrongNodeError](err); ok {
		return Misplaced
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		if errors.Is(err, syscall.ECONNREFUSED) {
			return Refusing
		}
		return Off
	}
	return Failing
}

// waitFor says what a failed call means, and what to do about it.
func waitFor(node Node, err error) nodeapi.Wait {
	wait := nodeapi.Wait{Error: err.Error()}
	switch reachOf(err) {
	case Off:
		wait.For = "the machine to answer"
		wait.Remedy = fmt.Sprintf("power it on, or check its address and that port %d is open from here", plan.NodeAPIPort)
	case Refusing:
		wait.For = "firstboot to start"
		wait.Remedy = fmt.Sprintf("the machine is up; if this lasts, read its console, or the journal of %s and %s", plan.FetchUnit, plan.FirstbootUnit)
	case Foreign, Misplaced:
		wait.For = "the machine to run the config of " + node.Name
		wait.Remedy = fmt.Sprintf("check the address of %s, or reimage the machine with the right config", node.Name)
		if foreign, ok := errors.AsType[*nodeapi.ForeignError](err); ok && foreign.Node == cmp.Or(node.Pool, node.Name) {
			wait.Remedy = "if your secrets file or credential is from before a `rekindle rotate --all`, get today's; otherwise " + wait.Remedy
		}
	default:
		wait.For = "a usable answer"
		if nodeapi.IsCode(err, nodeapi.CodeForbidden) {
			wait.For = "a credential that it accepts"
		}
		if errors.Is(err, context.DeadlineExceeded) {
			wait.Error = "it did not answer in time"
			wait.Remedy = "the machine has just gone off or is overloaded, or the link drops large packets"
		}
	}
	return wait
}

// Explain turns the failure of a call to a node into an error with the node's name and a remedy.
func Explain(node Node, err error) error {
	if err == nil {
		return nil
	}
	if remedy := waitFor(node, err).Remedy; remedy != "" {
		return fmt.Errorf("%s: %w; %s", node.Peer(), err, remedy)
	}
	return fmt.Errorf("%s: %w", node.Peer(), err)
}
