// Package server serves the node API.
package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/examine"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/peers"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/patch"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/rollout"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/member"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/sites"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/approver"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Server is the node API of one node.
type Server struct {
	Plan        *plan.Plan
	Credentials nodeapi.Credentials
	Tombstones  *peers.Tombstones
	Status      func() nodeapi.Status
	Vouch       func(nodeapi.VouchQuery) nodeapi.Vouch
	Reset       func(context.Context) (nodeapi.Aside, error)
	Wipe        func(context.Context) (nodeapi.Wiped, error)
	Reboot      func(context.Context, nodeapi.Reboot) (nodeapi.Rebooting, error)
	InstallDisk func(plan.Installation) nodeapi.InstallDisk
	Plans       Plans
	Patcher     *patch.Patcher
	Examiner    *examine.Examiner
	// Informed reports whether the node has heard from the cluster and goes on doing so, and thus knows which credentials are revoked.
	Informed func() bool

	// Keeper is set on control-plane and etcd nodes.
	Keeper Keeper
	// Etcd is set on an etcd node.
	Etcd *member.Member
	// View, Sites, Reach and Clones are set on a control-plane node.
	View   *live.Value[nodeapi.View]
	Sites  *sites.Publisher
	Reach  func(ctx context.Context, node string) error
	Clones *approver.Clones
	// Turns, Uploads and Kubernetes too. That returns the API server's URL, and a transport that acts as somebody.
	Turns      *patch.Turns
	Uploads    *rollout.Uploads
	Kubernetes func(pki.Subject) (string, *http.Transport, error)
}

// caller is who made a request.
type caller struct {
	pki.Identity
	// operator is true for the holder of the secrets file, and holder is set for that of a credential.
	operator bool
	holder   pki.Holder
	address  netip.Addr
	// Clone is the name that a clone gives for itself. Its Identity is its pool's.
	Clone string
}

func (c caller) person() bool { return c.operator || c.holder.Name != "" }

type handler func(http.ResponseWriter, *http.Request, caller) error

// access says which nodes may call a route beside the operator.
type access func(pki.Identity) bool

func noNode(pki.Identity) bool  { return false }
func anyNode(pki.Identity) bool { return true }

func withRole(roles ...pki.Role) access {
	return func(id pki.Identity) bool { return slices.ContainsFunc(roles, id.Has) }
}

// rule says which nodes serve an endpoint, which may call it, and what access a person needs.
type rule struct {
	endpoint
	servedBy pki.Role
	nodes    access
	people   pki.Access
}

func (s *Server) routes() []rule {
	self := func(id pki.Identity) bool { return id.User() == s.Plan.Node.User() }
	return []rule{
		{exchange(nodeapi.RouteStatus, s.status), "", func(id pki.Identity) bool { return self(id) || id.Has(pki.ControlPlane) }, pki.ReaderAccess},
		{stream(nodeapi.RouteLogs, s.logs), "", noNode, pki.ReaderAccess},
		{exchange(nodeapi.RouteExamine, s.examine), "", noNode, pki.ReaderAccess},
		{exchange(nodeapi.RouteVouch, s.vouch), "", withRole(pki.ControlPlane), pki.FullAccess},
		{exchange(nodeapi.RouteTombstone, s.tombstone), "", noNode, pki.FullAccess},
		{exchange(nodeapi.RouteWipe, s.wipe), "", noNode, pki.FullAccess},
		{exchange(nodeapi.RouteReset, s.reset), "", noNode, pki.OperatorAccess},
		{exchange(nodeapi.RouteReboot, s.reboot), "", noNode, pki.OperatorAccess},
		{exchange(nodeapi.RouteUpdates, s.updates), "", noNode, pki.OperatorAccess},
		{exchange(nodeapi.RoutePatch, s.patch), "", noNode, pki.OperatorAccess},
		{exchange(nodeapi.RoutePatchStop, s.patchStop), pki.ControlPlane, noNode, pki.OperatorAccess},
		{exchange(nodeapi.RouteTurn, s.turn), pki.ControlPlane, anyNode, pki.FullAccess},
		{exchange(nodeapi.RouteInstallDisk, s.installDisk), "", noNode, pki.FullAccess},
		{exchange(nodeapi.RouteRunningPlan, s.runningPlan), "", withRole(pki.ControlPlane), pki.FullAccess},
		{exchange(nodeapi.RouteOffer, s.offer), "", withRole(pki.ControlPlane), pki.FullAccess},
		{exchange(nodeapi.RouteTry, s.try), "", withRole(pki.ControlPlane), pki.FullAccess},
		{exchange(nodeapi.RouteMove, s.move), "", noNode, pki.FullAccess},
		{exchange(nodeapi.RouteRekey, s.rekey), "", noNode, pki.FullAccess},
		{exchange(nodeapi.RouteCommittedPlan, s.committed), "", anyNode, pki.FullAccess},
		{exchange(nodeapi.RouteRollout, s.rollout), pki.ControlPlane, noNode, pki.ReaderAccess},
		{stream(nodeapi.RoutePublish, s.publish), pki.ControlPlane, noNode, pki.FullAccess},
		{stream(nodeapi.RouteArtifact, s.artifact), pki.ControlPlane, anyNode, pki.FullAccess},
		{stream(nodeapi.RouteUpload, s.upload), pki.ControlPlane, noNode, pki.FullAccess},
		{exchange(nodeapi.RouteSafeguard, s.safeguard), pki.Etcd, withRole(pki.ControlPlane), pki.FullAccess},
		{stream(nodeapi.RouteView, s.view), pki.ControlPlane, anyNode, pki.FullAccess},
		{stream(nodeapi.RouteSites, s.sites), pki.ControlPlane, anyNode, pki.FullAccess},
		{exchange(nodeapi.RouteReach, s.reach), pki.ControlPlane, anyNode, pki.ReaderAccess},
		{exchange(nodeapi.RouteClones, s.clones), pki.ControlPlane, noNode, pki.ReaderAccess},
		{exchange(nodeapi.RouteEnrolled, s.enrolled), pki.ControlPlane, anyNode, pki.FullAccess},
		{exchange(nodeapi.RouteForget, s.forget), pki.ControlPlane, noNode, pki.FullAccess},
		{exchange(nodeapi.RouteEtcd, s.etcd), pki.Etcd, withRole(pki.Etcd, pki.ControlPlane), pki.ReaderAccess},
		{exchange(nodeapi.RouteClaim, s.claim), pki.Etcd, anyNode, pki.FullAccess},
		{exchange(nodeapi.RouteRemove, s.remove), pki.Etcd, noNode, pki.FullAccess},
		{stream(nodeapi.RouteSnapshot, s.snapshot), pki.Etcd, noNode, pki.BackupAccess},
		{exchange(nodeapi.RouteSnapshots, s.snapshots), pki.Etcd, noNode, pki.BackupAccess},
		{exchange(nodeapi.RouteSecretKeys, s.secretKeys), pki.Etcd, noNode, pki.FullAccess},
		{exchange(nodeapi.RoutePurge, s.purge), pki.Etcd, noNode, pki.FullAccess},
		{stream(nodeapi.RouteKubernetes, s.kubernetes), pki.ControlPlane, noNode, pki.ReaderAccess},
		{stream(nodeapi.RouteRecover, s.recover), pki.Etcd, noNode, pki.FullAccess},
	}
}

// Handler returns all routes.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	for _, r := range s.routes() {
		mux.HandleFunc(string(r.route), func(w http.ResponseWriter, req *http.Request) {
			from, err := s.admit(req, r.nodes, r.people, r.servedBy)
			if err == nil {
				s.noteCaller(req, from)
				ctx, cancel := s.whileValid(req.Context(), from)
				defer cancel()
				err = r.handle(w, req.WithContext(ctx), from)
			}
			record(r.route, req, from, err)
			if err != nil {
				fail(w, err)
			}
		})
	}
	return mux
}

// Serve answers on the listener until ctx is done.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s.Handler(), TLSConfig: s.Credentials.ServerTLS(),
		ReadHeaderTimeout: 15 * time.Second, IdleTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return ctx },
		// Failed handshakes are the caller's to report; here they would flood the console.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) admit(req *http.Request, nodes access, people pki.Access, servedBy pki.Role) (caller, error) {
	cert := req.TLS.PeerCertificates[0]
	id, isNode := pki.IdentityOf(cert)
	remote, _ := netip.ParseAddrPort(req.RemoteAddr) // TCP gives one
	from := caller{Identity: id, address: remote.Addr().Unmap(), operator: cert.Subject.CommonName == pki.OperatorName, Clone: callingClone(req, id)}
	if holder, ok := pki.HolderOf(cert); ok {
		from.Identity, from.holder = pki.Identity{}, holder
		if err := s.admitHolder(holder, people, req); err != nil {
			return from, err
		}
	}
	switch {
	case !from.person() && (!isNode || !nodes(id)):
		return from, nodeapi.Errorf(nodeapi.CodeForbidden, "%s may not call %s", cert.Subject.CommonName, req.URL.Path)
	case s.misdirected(req):
		return from, nodeapi.Errorf(nodeapi.CodeMisdirected, "%s", s.Plan.Node.Name)
	case servedBy != "" && !s.Plan.Node.Has(servedBy):
		return from, nodeapi.Errorf(nodeapi.CodeWrongRole, "%s does not have the role %s", s.Plan.Node.Name, servedBy)
	case req.Pattern == string(nodeapi.RouteStatus) && id.User() == s.Plan.Node.User():
		return from, nil // a removed machine may still ask itself why it has stopped
	}
	return from, s.notRemoved(from)
}

func (s *Server) notRemoved(from caller) error {
	if tombstone, removed := s.Tombstones.Of(from.Identity); removed && !from.person() {
		return &nodeapi.Error{Code: nodeapi.CodeRemoved, Message: from.Name + " was removed from the cluster", Tombstone: tombstone}
	}
	return nil
}

func fail(w http.ResponseWriter, err error) {
	reported, ok := errors.AsType[*nodeapi.Error](err)
	if !ok {
		reported = &nodeapi.Error{Code: nodeapi.CodeFailed, Message: err.Error()}
	}
	w.WriteHeader(int(reported.Code))
	_ = json.NewEncoder(w).Encode(reported) // the caller has gone
}

// endpoint is a route with its handler.
type endpoint struct {
	route  nodeapi.Route
	handle handler
}

// stream serves a route that reads the request or writes the reply by itself.
func stream(route nodeapi.Route, handle handler) endpoint { return endpoint{route, handle} }

// exchange serves a call with a function from its request to its reply.
func exchange[In, Out any](call nodeapi.Call[In, Out], answer func(context.Context, caller, In) (Out, error)) endpoint {
	return stream(call.Route(), func(w http.ResponseWriter, req *http.Request, from caller) error {
		in, err := nodeapi.Read[In](req.Body)
		if err != nil {
			return nodeapi.Errorf(nodeapi.CodeInvalid, "reading the request: %v", err)
		}
		out, err := answer(req.Context(), from, in)
		if err != nil {
			return err
		}
		return json.NewEncoder(w).Encode(out)
	})
}

// flusher sends each write on its way.
type flusher struct{ http.ResponseWriter }

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.ResponseWriter.Write(p)
	if err == nil {
		err = http.NewResponseController(f.ResponseWriter).Flush()
	}
	return n, err
}
