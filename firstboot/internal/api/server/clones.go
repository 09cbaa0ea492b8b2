package server

import (
	"cmp"
	"context"
	"net/http"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// node is the name of the caller's Node.
func (c caller) node() string { return cmp.Or(c.Clone, c.Name) }

// callingClone returns the name that a clone gives, if it is one of its identity's.
func callingClone(req *http.Request, id pki.Identity) string {
	if name := req.Header.Get(nodeapi.CallerHeader); plan.IsCloneOf(id.Name, name) {
		return name
	}
	return ""
}

// misdirected reports whether a request is meant for another clone.
func (s *Server) misdirected(req *http.Request) bool {
	callee := req.Header.Get(nodeapi.CalleeHeader)
	return callee != "" && callee != s.Plan.Node.Name
}

func (s *Server) clones(context.Context, caller, struct{}) (nodeapi.Clones, error) {
	return s.Clones.List()
}

func (s *Server) enrolled(ctx context.Context, from caller, clone plan.Clone) (nodeapi.Enrolment, error) {
	if !from.operator && clone.Name != from.Clone {
		return nodeapi.Enrolment{}, nodeapi.Errorf(nodeapi.CodeForbidden, "a clone may ask about itself only")
	}
	return s.Clones.Enrolled(ctx, clone)
}

func (s *Server) forget(ctx context.Context, _ caller, query nodeapi.Forgetting) (struct{}, error) {
	return struct{}{}, s.Clones.Forget(ctx, query.Name)
}
