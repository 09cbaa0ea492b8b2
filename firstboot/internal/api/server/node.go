package server

import (
	"context"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

func (s *Server) status(context.Context, caller, struct{}) (nodeapi.Status, error) {
	return s.Status(), nil
}

func (s *Server) vouch(_ context.Context, _ caller, query nodeapi.VouchQuery) (nodeapi.Vouch, error) {
	return s.Vouch(query), nil
}

func (s *Server) tombstone(_ context.Context, _ caller, tombstone plan.Signed[plan.Tombstone]) (struct{}, error) {
	if _, err := tombstone.Open(s.Credentials.Trust); err != nil {
		return struct{}{}, nodeapi.Errorf(nodeapi.CodeInvalid, "%v", err)
	}
	return struct{}{}, s.Tombstones.Add(tombstone)
}

func (s *Server) reset(ctx context.Context, from caller, _ struct{}) (nodeapi.Aside, error) {
	if s.Plan.Node.Has(pki.Etcd) && !from.operator {
		if err := s.Etcd.SpareData(ctx); err != nil {
			return nodeapi.Aside{}, nodeapi.Errorf(nodeapi.CodeRefused, "%v", err)
		}
	}
	return s.Reset(context.WithoutCancel(ctx))
}

func (s *Server) wipe(ctx context.Context, _ caller, _ struct{}) (nodeapi.Wiped, error) {
	return s.Wipe(context.WithoutCancel(ctx))
}

func (s *Server) reboot(ctx context.Context, from caller, request nodeapi.Reboot) (nodeapi.Rebooting, error) {
	if len(request.NetbootFrom) > 0 && !from.operator {
		return nodeapi.Rebooting{}, nodeapi.Errorf(nodeapi.CodeForbidden, "a reimage needs the secrets file")
	}
	if request.BootID == "" {
		return nodeapi.Rebooting{}, nodeapi.Errorf(nodeapi.CodeInvalid, "the request names no boot")
	}
	return s.Reboot(ctx, request)
}

func (s *Server) installDisk(_ context.Context, _ caller, job plan.Installation) (nodeapi.InstallDisk, error) {
	return s.InstallDisk(job), nil
}
