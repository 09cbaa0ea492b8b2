package server

import (
	"context"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/pki"
)

func (s *Server) revoked(holder pki.Holder) bool {
	_, revoked := s.Tombstones.Of(holder.Identity())
	return revoked
}

// admitHolder looks at the expiry too, since a connection can outlast its handshake.
func (s *Server) admitHolder(holder pki.Holder, needed pki.Access, req *http.Request) error {
	switch {
	case s.revoked(holder):
		return nodeapi.Errorf(nodeapi.CodeForbidden, "the credential %s was revoked", holder.Name)
	case time.Now().After(holder.Expires):
		return nodeapi.Errorf(nodeapi.CodeForbidden, "the credential %s has expired", holder.Name)
	case !holder.Role.Allows(needed):
		return nodeapi.Errorf(nodeapi.CodeForbidden, "a credential with the role %s may not call %s", holder.Role, req.URL.Path)
	case req.Pattern != string(nodeapi.RouteStatus) && !s.Informed():
		return nodeapi.Errorf(nodeapi.CodeNotYet, "%s has yet to hear which credentials are revoked, and until then shows them only its status", s.Plan.Node.Name)
	}
	return nil
}

// whileValid ends a long call, such as one that follows the logs, with the caller's credential.
func (s *Server) whileValid(ctx context.Context, from caller) (context.Context, context.CancelFunc) {
	if from.holder.Name == "" {
		return ctx, func() {}
	}
	ctx, cancel := context.WithDeadline(ctx, from.holder.Expires)
	go func() {
		defer cancel()
		s.Tombstones.Changed.Until(ctx, func() bool { return s.revoked(from.holder) })
	}()
	return ctx, cancel
}

// kubernetes gives a holder's rights to one request at a time. Kubernetes could not revoke a certificate that had them.
func (s *Server) kubernetes(w http.ResponseWriter, req *http.Request, from caller) error {
	subject := pki.Subject{CommonName: pki.OperatorName, Organizations: []string{pki.OperatorGroup}, Client: true}
	if !from.operator {
		subject.CommonName = from.holder.User()
		if !from.holder.Role.Allows(pki.OperatorAccess) {
			subject.Organizations = []string{pki.ReaderGroup}
		}
	}
	server, transport, err := s.Kubernetes(subject)
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	target, err := url.Parse(server)
	if err != nil {
		return err
	}
	http.StripPrefix(strings.TrimSuffix(string(nodeapi.RouteKubernetes), "/"), &httputil.ReverseProxy{
		Transport: transport, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	}).ServeHTTP(w, req)
	return nil
}
