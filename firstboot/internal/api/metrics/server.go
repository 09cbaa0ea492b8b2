// Package metrics serves what a node knows of itself to Prometheus. As with the kubelet, a caller shows a token that the
// API server knows, and the node shows the kubelet's serving certificate.
package metrics

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
)

// Path is where the metrics are, and what a caller must have the right to get.
const Path = "/metrics"

const (
	// loginLasts is how long a review counts, and loginOutlasts how long while the API server cannot be asked,
	// which is when the metrics matter most.
	loginLasts    = time.Minute
	loginOutlasts = time.Hour
	reviewTimeout = 3 * time.Second
	maxHeader     = 16 << 10
)

// Logins remembers the tokens that were let in.
type Logins struct {
	// Review is kube.Client.MayGet.
	Review func(ctx context.Context, token string) error

	mu       sync.Mutex
	reviewed map[[sha256.Size]byte]time.Time
}

func (l *Logins) admit(ctx context.Context, token string) error {
	id := sha256.Sum256([]byte(token))
	l.mu.Lock()
	maps.DeleteFunc(l.reviewed, func(_ [sha256.Size]byte, at time.Time) bool { return time.Since(at) > loginOutlasts })
	at, known := l.reviewed[id]
	l.mu.Unlock()
	if known && time.Since(at) < loginLasts {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
	defer cancel()
	err := l.Review(ctx, token)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err == nil:
		if l.reviewed == nil {
			l.reviewed = map[[sha256.Size]byte]time.Time{}
		}
		l.reviewed[id] = time.Now()
	case errors.Is(err, kube.ErrUnknownToken), errors.Is(err, kube.ErrNoRight):
		delete(l.reviewed, id)
	case known:
		return nil
	}
	return err
}

// Handler serves Path.
func Handler(logins *Logins, facts func(context.Context) Facts) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+Path, func(w http.ResponseWriter, req *http.Request) {
		err := kube.ErrUnknownToken
		if token, has := strings.CutPrefix(req.Header.Get("Authorization"), "Bearer "); has && token != "" {
			err = logins.admit(req.Context(), token)
		}
		switch {
		case errors.Is(err, kube.ErrUnknownToken):
			http.Error(w, "send the token of a service account", http.StatusUnauthorized)
		case errors.Is(err, kube.ErrNoRight):
			http.Error(w, "this needs the right to get the nonResourceURL "+Path, http.StatusForbidden)
		case err != nil:
			http.Error(w, "the node cannot ask an API server about the token; see `rekindle status`", http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
			_, _ = io.WriteString(w, facts(req.Context()).Text()) // the caller has gone
		}
	})
	return mux
}

// Serve answers until ctx is done. It reads the certificate and key for each connection, since they come late and are renewed.
func Serve(ctx context.Context, listener net.Listener, pemPath string, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 15 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: maxHeader,
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			cert, err := tls.LoadX509KeyPair(pemPath, pemPath)
			return &cert, err
		}},
		// Failed handshakes are the caller's to report; here they would flood the console.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.ServeTLS(listener, "", "")
}
