// Package balancer is the TCP proxy on the loopback address through which a node reaches the API.
// It is a process of its own, so that stopping firstboot disturbs nothing.
package balancer

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// BackendsPath is where firstboot tells the balancer of the API servers.
const BackendsPath = plan.RunDir + "/backends.json"

// Backends are the API servers of the current cluster, in the order in which they are tried. One
// that is in no list is never used.
type Backends struct {
	Ready []netip.AddrPort `json:"ready"`
	// Unknown are those whose firstboot does not answer. Their API server may well.
	Unknown []netip.AddrPort `json:"unknown"`
	Unready []netip.AddrPort `json:"unready"`
}

// keeps reports whether connections to a backend stay open.
func (b Backends) keeps(backend netip.AddrPort) bool {
	return slices.Contains(b.Ready, backend) || slices.Contains(b.Unknown, backend) ||
		(len(b.Ready) == 0 && slices.Contains(b.Unready, backend))
}

func (b Backends) order() []netip.AddrPort {
	var order []netip.AddrPort
	for _, tier := range [][]netip.AddrPort{b.Ready, b.Unknown, b.Unready} {
		for _, i := range rand.Perm(len(tier)) {
			order = append(order, tier[i])
		}
	}
	return order
}

// deadAfter is how long a backend may leave packets unanswered. Without it, clients of a machine
// that lost power would hang until their own pings give up, 45 seconds later.
const deadAfter = 5 * time.Second

var dialer = net.Dialer{
	Timeout:         1500 * time.Millisecond,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 3 * time.Second, Interval: time.Second, Count: 3},
	Control: func(_, _ string, raw syscall.RawConn) error {
		var err error
		return errors.Join(raw.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(deadAfter.Milliseconds()))
		}), err)
	},
}

type balancer struct {
	path string

	mu       sync.Mutex
	read     os.FileInfo
	backends Backends
	open     map[net.Conn]netip.AddrPort
}

// Serve proxies the listener's connections to the backends in a file, until ctx is done.
func Serve(ctx context.Context, listener net.Listener, backendsPath string) {
	b := &balancer{path: backendsPath, open: map[net.Conn]netip.AddrPort{}}
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		defer listener.Close()
		for live.Pause(ctx, time.Second, nil) {
			b.refresh()
		}
	})
	for ctx.Err() == nil {
		client, err := listener.Accept()
		if err == nil {
			wg.Go(func() { b.proxy(ctx, client) })
		} else if live.Pause(ctx, 100*time.Millisecond, nil) {
			slog.Error("accepting a connection", "error", err)
		}
	}
}

// refresh reads the file if it was replaced, and closes connections to backends that have fallen out.
func (b *balancer) refresh() Backends {
	b.mu.Lock()
	defer b.mu.Unlock()
	info, err := os.Stat(b.path)
	if err != nil || (b.read != nil && os.SameFile(info, b.read) && info.ModTime().Equal(b.read.ModTime())) {
		return b.backends
	}
	backends, err := durable.Load[Backends](b.path)
	if b.read = info; err != nil {
		slog.Error("keeping the earlier backends", "error", err)
		return b.backends
	}
	b.backends = backends
	slog.Info("backends", "ready", backends.Ready, "unknown", backends.Unknown, "unready", backends.Unready)
	for conn, backend := range b.open {
		if !backends.keeps(backend) {
			_ = conn.Close()
		}
	}
	return backends
}

func (b *balancer) proxy(ctx context.Context, client net.Conn) {
	defer client.Close()
	for _, backend := range b.refresh().order() {
		server, err := dialer.DialContext(ctx, "tcp", backend.String())
		if err != nil {
			continue
		}
		if b.track(server, backend) {
			stop := context.AfterFunc(ctx, func() { _ = server.Close() })
			pipe(client, server)
			stop()
			b.untrack(server)
			return
		}
		_ = server.Close()
	}
}

func (b *balancer) track(conn net.Conn, backend netip.AddrPort) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.backends.order(), backend) {
		return false
	}
	b.open[conn] = backend
	return true
}

func (b *balancer) untrack(conn net.Conn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.open, conn)
}

// pipe ends both directions when either does. TLS has its own end of stream, so nothing needs a
// half-closed connection.
func pipe(a, b net.Conn) {
	var wg sync.WaitGroup
	for _, pair := range [][2]net.Conn{{a, b}, {b, a}} {
		wg.Go(func() {
			_, _ = io.Copy(pair[0], pair[1])
			_, _ = a.Close(), b.Close()
		})
	}
	wg.Wait()
}
