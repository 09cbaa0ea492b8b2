package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Plans is a node's own part in a rollout.
type Plans interface {
	Good() ([]byte, error)
	Offer(ctx context.Context, sealed []byte) error
	Try(context.Context, nodeapi.Try) error
	Move(context.Context, nodeapi.Move) error
	Rekey(context.Context, nodeapi.Move) error
}

// Keeper is the part of a node that reaches etcd.
type Keeper interface {
	Rollout(context.Context) (nodeapi.Rollout, error)
	Publish(ctx context.Context, body io.Reader) (nodeapi.Rollout, error)
	Committed(ctx context.Context, owner string) (nodeapi.Committed, error)
}

func (s *Server) runningPlan(context.Context, caller, struct{}) (nodeapi.SealedPlan, error) {
	sealed, err := s.Plans.Good()
	return nodeapi.SealedPlan{Sealed: sealed}, err
}

func (s *Server) offer(ctx context.Context, _ caller, offered nodeapi.SealedPlan) (struct{}, error) {
	return struct{}{}, s.Plans.Offer(ctx, offered.Sealed)
}

func (s *Server) try(ctx context.Context, _ caller, order nodeapi.Try) (struct{}, error) {
	// The trial restarts firstboot, which must not undo its beginning.
	return struct{}{}, s.Plans.Try(context.WithoutCancel(ctx), order)
}

func (s *Server) move(ctx context.Context, _ caller, move nodeapi.Move) (struct{}, error) {
	return struct{}{}, s.Plans.Move(ctx, move)
}

func (s *Server) rekey(ctx context.Context, _ caller, move nodeapi.Move) (struct{}, error) {
	return struct{}{}, s.Plans.Rekey(ctx, move)
}

func (s *Server) safeguard(ctx context.Context, _ caller, _ struct{}) (nodeapi.Safeguard, error) {
	return s.Etcd.Safeguard(ctx)
}

func (s *Server) rollout(ctx context.Context, _ caller, _ struct{}) (nodeapi.Rollout, error) {
	return s.Keeper.Rollout(ctx)
}

func (s *Server) publish(w http.ResponseWriter, req *http.Request, _ caller) error {
	begun, err := s.Keeper.Publish(req.Context(), req.Body)
	if err != nil {
		// A caller that is still sending would see a broken connection instead of the reason.
		_, _ = io.Copy(io.Discard, req.Body)
		return err
	}
	return json.NewEncoder(w).Encode(begun)
}

func (s *Server) committed(ctx context.Context, from caller, query nodeapi.CommittedQuery) (nodeapi.Committed, error) {
	switch {
	case s.Keeper == nil:
		return nodeapi.Committed{}, nodeapi.Errorf(nodeapi.CodeWrongRole, "%s keeps no plans", s.Plan.Node.Name)
	case !from.operator && query.Owner != from.Name:
		return nodeapi.Committed{}, nodeapi.Errorf(nodeapi.CodeForbidden, "a node may ask for its own plan only")
	}
	answer, err := s.Keeper.Committed(ctx, query.Owner)
	if err != nil || from.operator || answer.Sealed == nil {
		return answer, err
	}
	// An identity can be copied, and today's plan may hold passwords that its config never had.
	committed, err := plan.Open(s.Credentials.Trust.WithRetired(), answer.Sealed)
	switch {
	case err != nil:
		return nodeapi.Committed{}, err
	case committed.Node.User() == from.User() && livesAt(committed.Node, from.address):
	case query.Serial > committed.Ref.Serial || from.Generation > committed.Node.Generation:
		answer.Sealed = nil
	default:
		return nodeapi.Committed{}, nodeapi.Errorf(nodeapi.CodeForbidden,
			"the plan of %s is not for a machine at %s, which needs a config with a later plan than %d", from.Name, from.address, committed.Ref.Serial)
	}
	return answer, nil
}

func livesAt(node plan.Record, address netip.Addr) bool {
	return slices.Contains(node.Addresses, address) || node.Pool != nil && node.Pool.Contains(address)
}

func (s *Server) artifact(w http.ResponseWriter, req *http.Request, from caller) error {
	// The operator asks what it need not upload, and the running firstboot does not last.
	file, err := s.Uploads.Open(req.URL.Query().Get("sha256"), !from.operator)
	if err != nil {
		return err
	}
	defer file.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, req, "", time.Time{}, file)
	return nil
}

func (s *Server) upload(_ http.ResponseWriter, req *http.Request, _ caller) error {
	err := s.Uploads.Add(req.URL.Query().Get("sha256"), req.Body)
	if _, reported := errors.AsType[*nodeapi.Error](err); err != nil && !reported {
		err = nodeapi.Errorf(nodeapi.CodeFailed, "keeping the upload: %v", err)
	}
	return err
}
