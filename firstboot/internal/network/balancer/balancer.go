// Package balancer is the TCP proxy on the loopback address through which a node reaches the API.
// It is a process of its own, so that stopping firstboot disturbs nothing.
package balancer

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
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
	// EvenOut, if set, is the time over which all nodes' connections spread evenly over those that are ready.
	EvenOut time.Duration `json:"evenOut,omitempty"`
}

// keeps reports whether connections to a backend stay open.
func (b Backends) keeps(backend netip.AddrPort) bool {
	return slices.Contains(b.Ready, backend) || slices.Contains(b.Unknown, backend) ||
		(len(b.Ready) == 0 && slices.Contains(b.Unready, backend))
}

// order ranks those that are ready by the node's seed, if connections are to even out. So each node has a
// favourite, each backend is that of an equal share of the nodes, and no other changes when one comes or goes.
func (b Backends) order(seed maphash.Seed) []netip.AddrPort {
	var order []netip.AddrPort
	for _, tier := range [][]netip.AddrPort{b.Ready, b.Unknown, b.Unready} {
		for _, i := range rand.Perm(len(tier)) {
			order = append(order, tier[i])
		}
	}
	if b.EvenOut > 0 {
		slices.SortFunc(order[:len(b.Ready)], func(x, y netip.AddrPort) int {
			return cmp.Compare(maphash.Comparable(seed, x), maphash.Comparable(seed, y))
		})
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
	seed maphash.Seed

	mu       sync.Mutex
	read     os.FileInfo
	backends Backends
	open     map[net.Conn]netip.AddrPort
	// moveAt is when the connections go over to the favourite. It is zero once they have.
	moveAt time.Time
	// doubted is when a connection to the favourite last failed, or ended early. It may be ready and yet not work for this node.
	doubted time.Time
}

// Serve proxies the listener's connections to the backends in a file, until ctx is done.
func Serve(ctx context.Context, listener net.Listener, backendsPath string) {
	b := &balancer{path: backendsPath, seed: maphash.MakeSeed(), open: map[net.Conn]netip.AddrPort{}}
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		defer listener.Close()
		for live.Pause(ctx, time.Second, nil) {
			b.refresh()
			b.evenOut()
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
	b.backends, b.moveAt = backends, time.Time{}
	if backends.EvenOut > 0 && len(backends.Ready) > 1 {
		b.moveAt = time.Now().Add(backends.EvenOut/4 + rand.N(backends.EvenOut*3/4+1))
	}
	slog.Info("backends", "ready", backends.Ready, "unknown", backends.Unknown, "unready", backends.Unready)
	for conn, backend := range b.open {
		if !backends.keeps(backend) {
			_ = conn.Close()
		}
	}
	return backends
}

// evenOut closes the connections to other backends than the favourite, in a moment when they are quiet.
// Their clients connect again. It is done once after each change, so a favourite that takes none costs no more.
func (b *balancer) evenOut() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.moveAt.IsZero() || time.Now().Before(b.moveAt) || b.inDoubt() {
		return
	}
	favourite, overdue := b.backends.order(b.seed)[0], time.Since(b.moveAt) > b.backends.EvenOut
	var moving []net.Conn
	for conn, backend := range b.open {
		if backend == favourite {
			continue
		} else if !overdue && !quiet(conn) {
			return
		}
		moving = append(moving, conn)
	}
	for _, conn := range moving {
		_ = conn.Close()
	}
	b.moveAt = time.Time{}
}

// quiet reports whether a connection is likely to have no request under way.
func quiet(conn net.Conn) (is bool) {
	const lullMilliseconds = 200
	if raw, err := conn.(*net.TCPConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // it fails for one that is closed
			info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
			is = err == nil && min(info.Last_data_sent, info.Last_data_recv) >= lullMilliseconds
		})
	}
	return is
}

// inDoubt needs the lock.
func (b *balancer) inDoubt() bool { return time.Since(b.doubted) < b.backends.EvenOut }

// choices leaves the favourite to chance while it is in doubt.
func (b *balancer) choices() []netip.AddrPort {
	backends := b.refresh()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.inDoubt() {
		backends.EvenOut = 0
	}
	return backends.order(b.seed)
}

// ended notes the end of a connection, or of a try to make one.
func (b *balancer) ended(backend netip.AddrPort, began time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if order := b.backends.order(b.seed); len(order) > 0 && order[0] == backend && time.Since(began) < b.backends.EvenOut/2 {
		b.doubted = time.Now()
	}
}

func (b *balancer) proxy(ctx context.Context, client net.Conn) {
	defer client.Close()
	for _, backend := range b.choices() {
		began := time.Now()
		server, err := dialer.DialContext(ctx, "tcp", backend.String())
		if err != nil {
			b.ended(backend, began)
			continue
		}
		if b.track(server, backend) {
			stop := context.AfterFunc(ctx, func() { _ = server.Close() })
			pipe(client, server)
			stop()
			b.untrack(server)
			b.ended(backend, began)
			return
		}
		_ = server.Close()
	}
}

func (b *balancer) track(conn net.Conn, backend netip.AddrPort) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.backends.order(b.seed), backend) {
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
