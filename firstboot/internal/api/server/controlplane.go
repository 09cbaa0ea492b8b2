package server

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// view ends when its caller is removed, so that the next call brings it the tombstone.
func (s *Server) view(w http.ResponseWriter, req *http.Request, from caller) error {
	for views := json.NewEncoder(flusher{w}); ; {
		changed, buried := s.View.Next(), s.Tombstones.Changed.Next()
		open := s.notRemoved(from) == nil && views.Encode(s.View.Get()) == nil
		if !open {
			return nil
		}
		select {
		case <-req.Context().Done():
			return nil
		case <-changed:
		case <-buried:
		}
	}
}

// sendWithin ends the stream to a node that has stopped reading, which would keep all later changes in memory.
const sendWithin = time.Minute

func (s *Server) sites(w http.ResponseWriter, req *http.Request, from caller) error {
	err := s.Sites.Stream(req.Context(), req.URL.Query().Get("have"), func(message []byte) error {
		if err := cmp.Or(s.notRemoved(from), http.NewResponseController(w).SetWriteDeadline(time.Now().Add(sendWithin))); err != nil {
			return err
		}
		_, err := flusher{w}.Write(message)
		return err
	})
	if err != nil {
		return nodeapi.Errorf(nodeapi.CodeNotYet, "%v", err)
	}
	return nil
}

func (s *Server) reach(ctx context.Context, from caller, query nodeapi.ReachQuery) (struct{}, error) {
	if !from.person() && query.Node != from.node() {
		return struct{}{}, nodeapi.Errorf(nodeapi.CodeForbidden, "a node may ask about its own kubelet only")
	}
	if err := s.Reach(ctx, query.Node); err != nil {
		return struct{}{}, nodeapi.Errorf(nodeapi.CodeNotYet, "%v", err)
	}
	return struct{}{}, nil
}
