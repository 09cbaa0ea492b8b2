package nodeapi

import (
	"context"
	"net/netip"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// The routes about clones, on control-plane nodes.
const (
	RouteClones   Call[Nothing, Clones]       = "GET /v1/clones"
	RouteEnrolled Call[plan.Clone, Enrolment] = "POST /v1/enrolled" // clones too, about themselves
	RouteForget   Call[Forgetting, Nothing]   = "POST /v1/forget"
)

// All clones of a pool show one certificate, so these headers tell them apart. They prevent
// mistakes, as when DHCP has given one clone another's address, and prove nothing.
const (
	// CalleeHeader names the clone that a request is for. Another refuses it with CodeMisdirected.
	CalleeHeader = "Rekindle-Callee"
	// CallerHeader names the clone that makes it.
	CallerHeader = "Rekindle-Caller"
)

// Clones are those that a control-plane node knows of, sorted by name.
type Clones struct {
	Enrolled []EnrolledClone `json:"enrolled,omitempty"`
	// Denied are the machines that have lately asked to enrol in vain.
	Denied []DeniedClone `json:"denied,omitempty"`
	// Stale is true if the node's API server is not ready, so that both lists may be out of date.
	Stale bool `json:"stale,omitempty"`
}

// EnrolledClone is a clone that has a record.
type EnrolledClone struct {
	Name        string        `json:"name"`
	Address     netip.Addr    `json:"address"`
	Pool        pki.Identity  `json:"pool"`
	ForgetAfter time.Duration `json:"forgetAfter,omitempty"`
}

// DeniedClone is a machine with a pool's config. Its name and address are its own word.
type DeniedClone struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
	Reason  string     `json:"reason"`
	Message string     `json:"message"`
}

// Enrolment says whether the cluster has a clone's record, with the addresses asked about.
type Enrolment struct {
	Recorded bool `json:"recorded"`
}

// Forgetting names a clone whose Node and record are to be deleted.
type Forgetting struct {
	Name string `json:"name"`
}

// Clones asks a control-plane node for the clones.
func (c *Client) Clones(ctx context.Context) (Clones, error) {
	clones, _, err := call(ctx, c, RouteClones, Nothing{})
	return clones, err
}

// Enrolled asks a control-plane node whether the calling clone still holds its name.
func (c *Client) Enrolled(ctx context.Context, clone plan.Clone) (Enrolment, error) {
	enrolment, _, err := call(ctx, c, RouteEnrolled, clone)
	return enrolment, err
}

// Forget has a control-plane node delete a clone's Node and record. It can be repeated, and refuses
// a declared node with CodeRefused.
func (c *Client) Forget(ctx context.Context, name string) error {
	_, _, err := call(ctx, c, RouteForget, Forgetting{Name: name})
	return err
}
