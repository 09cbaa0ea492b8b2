package server

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/pki"
)

func (s *Server) etcd(ctx context.Context, from caller, query nodeapi.EtcdQuery) (nodeapi.EtcdState, error) {
	if from.Has(pki.Etcd) && query.Declared != nil {
		s.Etcd.Queried(from.Name, query.Declared)
	}
	state, err := s.Etcd.State(ctx)
	if err != nil {
		return state, err
	}
	// Looking at etcd has brought the latest tombstones.
	return state, s.notRemoved(from)
}

func (s *Server) claim(_ context.Context, from caller, claim nodeapi.Claim) (struct{}, error) {
	if !from.Has(pki.Etcd) {
		claim.Members = nil
	}
	s.Etcd.Claimed(from.Name, claim.Members)
	return struct{}{}, nil
}

func (s *Server) remove(ctx context.Context, _ caller, removal nodeapi.Removal) (struct{}, error) {
	return struct{}{}, s.Etcd.Remove(ctx, removal)
}

func (s *Server) snapshot(w http.ResponseWriter, req *http.Request, _ caller) error {
	var stream io.ReadCloser
	var err error
	if name := req.URL.Query().Get("name"); name != "" {
		stream, err = s.Etcd.OpenKept(name)
	} else {
		stream, err = s.Etcd.Snapshot(req.Context())
	}
	if err != nil {
		return err
	}
	defer stream.Close()
	defer context.AfterFunc(req.Context(), func() { _ = stream.Close() })()
	if _, err := io.Copy(w, stream); err != nil {
		panic(http.ErrAbortHandler) // the status is sent, so only a broken stream can tell the caller
	}
	return nil
}

func (s *Server) snapshots(context.Context, caller, struct{}) ([]nodeapi.KeptSnapshot, error) {
	return s.Etcd.Kept()
}

func (s *Server) secretKeys(ctx context.Context, _ caller, _ struct{}) (nodeapi.SecretKeys, error) {
	return s.Etcd.SecretKeys(ctx)
}

func (s *Server) purge(ctx context.Context, _ caller, _ struct{}) (struct{}, error) {
	return struct{}{}, s.Etcd.Purge(ctx)
}

func (s *Server) recover(w http.ResponseWriter, req *http.Request, _ caller) error {
	var recovery nodeapi.Recovery
	if err := json.Unmarshal([]byte(req.Header.Get(nodeapi.RecoveryHeader)), &recovery); err != nil {
		return nodeapi.Errorf(nodeapi.CodeInvalid, "reading %s: %v", nodeapi.RecoveryHeader, err)
	}
	aside, err := s.Etcd.Recover(req.Context(), recovery, req.Body)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(aside)
}
