package server

import (
	"context"
	"net/http"
	"net/netip"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

func (s *Server) examine(ctx context.Context, _ caller, query nodeapi.ExamineQuery) (nodeapi.Examination, error) {
	return s.Examiner.Examine(ctx, query)
}

func (s *Server) noteCaller(req *http.Request, from caller) {
	if remote, err := netip.ParseAddrPort(req.RemoteAddr); err == nil && !from.operator && s.Examiner != nil {
		s.Examiner.Called(from.node(), remote.Addr())
	}
}
