package server

import (
	"context"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func (s *Server) updates(ctx context.Context, _ caller, _ struct{}) (nodeapi.Updates, error) {
	return s.Patcher.Updates(ctx)
}

func (s *Server) patch(_ context.Context, _ caller, order nodeapi.PatchOrder) (struct{}, error) {
	return struct{}{}, s.Patcher.Order(order)
}

func (s *Server) patchStop(ctx context.Context, _ caller, _ struct{}) (nodeapi.PatchStop, error) {
	return s.Turns.Stopped(ctx)
}

func (s *Server) turn(ctx context.Context, from caller, turn nodeapi.Turn) (struct{}, error) {
	if from.person() {
		return struct{}{}, nodeapi.Errorf(nodeapi.CodeInvalid, "only a node takes a turn")
	}
	peer := plan.Peer{Name: from.node(), Address: from.address}
	if from.Clone != "" {
		peer.Pool = from.Name
	}
	return struct{}{}, s.Turns.Ask(ctx, peer, turn)
}
