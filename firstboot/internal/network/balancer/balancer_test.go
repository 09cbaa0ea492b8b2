package balancer

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func listen(t *testing.T) (net.Listener, netip.AddrPort) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener, netip.MustParseAddrPort(listener.Addr().String())
}

// backend says its one-letter name and then echoes.
func backend(t *testing.T, name string) []netip.AddrPort {
	listener, address := listen(t)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.WriteString(conn, name)
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return []netip.AddrPort{address}
}

func TestConnectionsFollowTheBackends(t *testing.T) {
	a, b := backend(t, "a"), backend(t, "b")
	dead := []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:1")}
	path := filepath.Join(t.TempDir(), "backends.json")
	listener, address := listen(t)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() { Serve(ctx, listener, path); close(done) }()
	defer func() { stop(); <-done }()

	read := func(conn net.Conn) string {
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		got := make([]byte, 1)
		n, _ := conn.Read(got)
		return string(got[:n])
	}
	connect := func(backends Backends, want string) net.Conn {
		t.Helper()
		if err := durable.Save(path, backends); err != nil {
			t.Fatal(err)
		}
		conn, err := net.Dial("tcp", address.String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		if got := read(conn); got != want {
			t.Fatalf("with %+v it reached %q, want %q", backends, got, want)
		}
		return conn
	}
	open := func(conn net.Conn) bool {
		_, _ = conn.Write([]byte("x"))
		return read(conn) == "x"
	}

	toA := connect(Backends{Ready: append(dead, a...), Unknown: b}, "a")
	connect(Backends{Ready: b, Unknown: a}, "b")
	if !open(toA) {
		t.Error("a connection was cut only because a firstboot went silent")
	}
	connect(Backends{Unready: a}, "a")
	if !open(toA) {
		t.Error("a connection was cut although there is no better backend")
	}
	connect(Backends{Ready: b, Unready: a}, "b")
	if open(toA) {
		t.Error("a connection stays on an unready backend")
	}
	connect(Backends{}, "")
}

func TestConnectionsEvenOutWhenABackendReturns(t *testing.T) {
	const nodes = 120
	a, b, c := backend(t, "a"), backend(t, "b"), backend(t, "c")
	path := filepath.Join(t.TempDir(), "backends.json")
	must.Do(durable.Save(path, Backends{Ready: a, EvenOut: time.Second}))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	var mu sync.Mutex
	at, calls := map[string]int{}, 0
	count := func(name string, by int) {
		mu.Lock()
		defer mu.Unlock()
		at[name], calls = at[name]+by, calls+max(by, 0)
	}
	for range nodes {
		listener, address := listen(t)
		running.Go(func() { Serve(t.Context(), listener, path) })
		running.Go(func() { // a client that holds a connection, as a kubelet does
			for t.Context().Err() == nil {
				conn, err := net.Dial("tcp", address.String())
				if err != nil {
					return
				}
				name := make([]byte, 1)
				if _, err := conn.Read(name); err == nil {
					count(string(name), 1)
					_, _ = conn.Read(make([]byte, 1))
					count(string(name), -1)
				}
				_ = conn.Close()
			}
		})
	}
	await := func(what string, holds func() bool) {
		t.Helper()
		for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
			mu.Lock()
			done, seen := holds(), fmt.Sprint(at, " after ", calls, " connections")
			mu.Unlock()
			if done {
				return
			} else if time.Since(began) > time.Minute {
				t.Fatalf("%s: %s", what, seen)
			}
		}
	}
	await("all are on the only backend", func() bool { return at["a"] == nodes })
	must.Do(durable.Save(path, Backends{Ready: slices.Concat(a, b, c), EvenOut: time.Second}))
	// A third is 40, give or take 5. A node moves once, or not at all.
	await("each has its share", func() bool {
		return at["a"]+at["b"]+at["c"] == nodes && min(at["a"], at["b"], at["c"]) >= 12 && at["a"] <= 70 && calls == 2*nodes-at["a"]
	})
}

func TestAFavouriteThatDoesNotWorkIsNotInsistedOn(t *testing.T) {
	broken, brokenAddress := listen(t)
	go func() {
		for conn, err := broken.Accept(); err == nil; conn, err = broken.Accept() {
			_ = conn.Close()
		}
	}()
	path := filepath.Join(t.TempDir(), "backends.json")
	must.Do(durable.Save(path, Backends{Ready: append(backend(t, "a"), brokenAddress), EvenOut: time.Hour}))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for range 20 { // about half of them favour it
		listener, address := listen(t)
		running.Go(func() { Serve(t.Context(), listener, path) })
		for try, got := 0, 0; got == 0; try++ {
			if try == 50 {
				t.Fatal("a node never gets to the backend that works")
			}
			conn := must.Get(net.Dial("tcp", address.String()))
			got, _ = conn.Read(make([]byte, 1))
			_ = conn.Close()
		}
	}
}
