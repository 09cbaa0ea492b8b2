package nodeapi

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Code is the kind of a failure. It is also the HTTP status.
type Code int

// The codes.
const (
	CodeInvalid   Code = http.StatusBadRequest
	CodeForbidden Code = http.StatusForbidden
	// CodeWrongRole means that the node has no role that serves the route.
	CodeWrongRole Code = http.StatusNotFound
	// CodeRefused means that the request is unsafe as things stand.
	CodeRefused Code = http.StatusConflict
	// CodeRemoved means that the caller has a tombstone.
	CodeRemoved Code = http.StatusGone
	// CodeMisdirected means that the request is for another clone. The message is this one's name.
	CodeMisdirected Code = http.StatusMisdirectedRequest
	CodeFailed      Code = http.StatusInternalServerError
	// CodeBusy means that the node is at work on others' requests, and that this one will work in a moment.
	CodeBusy Code = http.StatusTooManyRequests
	// CodeNotYet means that the same request may work later.
	CodeNotYet Code = http.StatusServiceUnavailable
)

// Error is a failure that a node reported.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Tombstone comes with CodeRemoved.
	Tombstone plan.Signed[plan.Tombstone] `json:"tombstone,omitzero"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns a failure for a node to report.
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// IsCode reports whether err is a node's answer with the code.
func IsCode(err error, code Code) bool {
	reported, ok := errors.AsType[*Error](err)
	return ok && reported.Code == code
}

// ForeignError means that the machine at an address belongs to another cluster.
type ForeignError struct {
	// Cluster and Node are what its certificate says. They are not verified.
	Cluster, Node string
}

func (e *ForeignError) Error() string {
	return fmt.Sprintf("the machine belongs to another cluster: it runs the config of %q in cluster %q, made with other secrets", e.Node, e.Cluster)
}

// WrongNodeError means that another node of this cluster answers at an address.
type WrongNodeError struct {
	Want string
	Got  pki.Identity
}

func (e *WrongNodeError) Error() string {
	return fmt.Sprintf("the machine at the address of %s runs the config of %s", e.Want, e.Got.Name)
}

// Verify checks that a lineage's epoch is the one that the root key signed. That root may since have been
// retired, so only etcd and control-plane nodes are believed about a lineage.
func (l Lineage) Verify(trust *pki.Trust) error {
	if l.Epoch == 0 {
		return nil
	}
	epoch, err := l.Proof.Open(trust.WithRetired())
	if err != nil {
		return err
	}
	if epoch.Count != l.Epoch || epoch.Cluster != l.Cluster {
		return fmt.Errorf("epoch %d is claimed with the proof of another", l.Epoch)
	}
	return nil
}
