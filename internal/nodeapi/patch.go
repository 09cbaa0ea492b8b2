package nodeapi

import (
	"context"
	"time"
)

// System is what a machine is and runs.
type System struct {
	// OS is its name and release, as the OS itself writes them.
	OS     string `json:"os"`
	Kernel string `json:"kernel"`
	// UUID is the one in its firmware, if it has any.
	UUID string `json:"uuid,omitempty"`
	// RebootDue says why, if an update takes effect only with a reboot.
	RebootDue string `json:"rebootDue,omitempty"`
}

// RouteUpdates asks the OS's own updater.
const RouteUpdates Call[Nothing, Updates] = "POST /v1/updates"

// Updates is what a patch would do.
type Updates struct {
	// Packages are names, each with its new version. A system that is replaced whole has one.
	Packages []string `json:"packages,omitempty"`
	// Held is how many more have a newer version that the package manager keeps back.
	Held      int    `json:"held,omitempty"`
	RebootDue string `json:"rebootDue,omitempty"`
}

// Any reports whether there is something to do.
func (u Updates) Any() bool { return len(u.Packages) > 0 || u.RebootDue != "" }

// Updates changes nothing that runs. It may take minutes, since a system that is replaced whole stages its update.
func (c *Client) Updates(ctx context.Context) (Updates, error) {
	updates, _, err := call(ctx, c, RouteUpdates, Nothing{})
	return updates, err
}

// RoutePatch takes a PatchOrder.
const RoutePatch Call[PatchOrder, Nothing] = "POST /v1/patch"

// PatchOrder has a node patch itself now, as it would in a window.
type PatchOrder struct {
	// ID is the caller's choice, and lets the call be repeated.
	ID string `json:"id"`
	// Timeout bounds each wait, other than that for the updater. Zero never gives up.
	Timeout time.Duration `json:"timeout,omitempty"`
	// EvictBare lets pods go that have no controller.
	EvictBare bool `json:"evictBare,omitempty"`
	// Override lets it go ahead although patching has stopped.
	Override bool `json:"override,omitempty"`
	// TurnOnly is for a node that had nothing to do when the operator agreed. It takes the turn and gives it back.
	TurnOnly bool `json:"turnOnly,omitempty"`
}

// Patch returns at once. The node's status says how it goes.
func (c *Client) Patch(ctx context.Context, order PatchOrder) error {
	_, _, err := call(ctx, c, RoutePatch, order)
	return err
}

// PatchPhase is how far a node has come with a patch.
type PatchPhase string

// The phases, in order.
const (
	PatchChecking   PatchPhase = "checking"
	PatchWaiting    PatchPhase = "waiting"
	PatchDraining   PatchPhase = "draining"
	PatchInstalling PatchPhase = "installing"
	PatchRebooting  PatchPhase = "rebooting"
	PatchVerifying  PatchPhase = "verifying"
	PatchEnding     PatchPhase = "ending"
	PatchEnded      PatchPhase = "ended"
)

// Disruptive reports whether the node is out of service, or on its way there or back.
func (p PatchPhase) Disruptive() bool {
	return p == PatchDraining || p == PatchInstalling || p == PatchRebooting || p == PatchVerifying
}

// Patch is a node's latest.
type Patch struct {
	// ID is that of the order, or empty for a window's.
	ID    string     `json:"id,omitempty"`
	Phase PatchPhase `json:"phase"`
	Wait  Wait       `json:"wait,omitzero"`
	// Began tells it from the node's others, and Since is when its phase began.
	Began time.Time `json:"began"`
	Since time.Time `json:"since"`
	// Packages counts those that it has to install.
	Packages int  `json:"packages,omitempty"`
	Rebooted bool `json:"rebooted,omitempty"`
	// Error is why it did not succeed.
	Error string `json:"error,omitempty"`
	// Harm says what an update has done to the node. It stays until a later patch succeeds.
	Harm string `json:"harm,omitempty"`
	// LastOrder is how the last order before this patch has ended. A window may begin before its operator has looked.
	LastOrder *Patch `json:"lastOrder,omitempty"`
}

// RoutePatchStop asks a control plane whether patching has stopped.
const RoutePatchStop Call[Nothing, PatchStop] = "GET /v1/patch-stop"

// PatchStop is zero unless patching has stopped.
type PatchStop struct {
	Node string `json:"node,omitempty"`
	Harm string `json:"harm,omitempty"`
}

// Stopped reports whether it has.
func (s PatchStop) Stopped() bool { return s.Harm != "" }

// Advice says why and how to go on, or nothing unless it has.
func (s PatchStop) Advice() string {
	if !s.Stopped() {
		return ""
	}
	return s.String() + "; to go on, name that node or another to `rekindle patch`"
}

func (s PatchStop) String() string {
	return OneLine("patching has stopped at " + s.Node + ", since " + s.Harm)
}

// PatchStop is read with quorum.
func (c *Client) PatchStop(ctx context.Context) (PatchStop, error) {
	stop, _, err := call(ctx, c, RoutePatchStop, Nothing{})
	return stop, err
}

// RouteTurn takes a node's Turn.
const RouteTurn Call[Turn, Nothing] = "POST /v1/patch-turn"

// Turn asks a control plane for the cluster's one turn to patch, or ends it. The answer is CodeNotYet while another node has it or the
// cluster cannot spare the caller, and CodeRefused if patching has stopped.
type Turn struct {
	// Began is that of the caller's patch.
	Began    time.Time `json:"began"`
	Override bool      `json:"override,omitempty"`
	End      bool      `json:"end,omitempty"`
	// At the end, Harm stops all patching, and Succeeded lets it go on where this turn has overridden a stop.
	Harm      string `json:"harm,omitempty"`
	Succeeded bool   `json:"succeeded,omitempty"`
}

// Turn can be repeated.
func (c *Client) Turn(ctx context.Context, turn Turn) error {
	_, _, err := call(ctx, c, RouteTurn, turn)
	return err
}
