package scenario

import (
	"context"
	"encoding/base64"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
)

const (
	proxyPort     = 3128
	proxyUser     = "node"
	proxyPassword = `p%$s w"rd@`
)

// ProxyURL is where machines find the proxy. Its password needs escaping everywhere.
var ProxyURL = (&url.URL{Scheme: "http", User: url.UserPassword(proxyUser, proxyPassword), Host: "192.0.2.1:3128"}).String()

// A Proxy is an HTTP proxy on the switch. It counts requests, and refuses all but those for its hosts.
type Proxy struct {
	lab   *lab.Lab
	hosts map[string]string

	mu    sync.Mutex
	asked map[string]int
}

// Proxy starts a proxy that lasts until the test ends. hosts maps each HOST:PORT that it serves to
// an address in the lab.
func (c *Cluster) Proxy(hosts map[string]string) *Proxy {
	c.T.Helper()
	listener, err := c.Lab.Listen(proxyPort)
	c.Must(err)
	p := &Proxy{lab: c.Lab, hosts: hosts, asked: map[string]int{}}
	c.Serve(listener, p)
	return p
}

// Serve answers HTTP until the test ends.
func (c *Cluster) Serve(listener net.Listener, handler http.Handler) {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // ends with Close
	c.T.Cleanup(func() { server.Close() })
}

// Asked returns how many requests there were for each host, served or not.
func (p *Proxy) Asked() map[string]int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.asked)
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	p.asked[r.Host]++
	p.mu.Unlock()
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return p.lab.Dial(ctx, network, p.hosts[r.Host])
	}
	switch {
	case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(proxyUser+":"+proxyPassword)):
		w.Header().Set("Proxy-Authenticate", "Basic")
		http.Error(w, "wrong password", http.StatusProxyAuthRequired)
	case p.hosts[r.Host] == "":
		http.Error(w, "not one of the proxy's hosts", http.StatusForbidden)
	case r.Method == http.MethodConnect:
		server, err := dial(r.Context(), "tcp", r.Host)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		tunnel(w, server)
	default:
		forward := httputil.ReverseProxy{
			Rewrite:   func(*httputil.ProxyRequest) {},
			Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true},
		}
		forward.ServeHTTP(w, r)
	}
}

// tunnel ignores errors: each only means that one side has gone, which the other then sees.
func tunnel(w http.ResponseWriter, server net.Conn) {
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, buffered)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}
