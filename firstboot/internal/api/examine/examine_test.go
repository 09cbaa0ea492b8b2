package examine

import (
	"context"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

func target(address string, ports ...uint16) nodeapi.Target {
	return nodeapi.Target{Peer: plan.Peer{Address: netip.MustParseAddr(address)}, Ports: ports}
}

func TestOnlyRekindlesPortsOnNodesAreProbed(t *testing.T) {
	e := &Examiner{Dial: func(_ context.Context, _, address string) (net.Conn, error) {
		t.Errorf("it dialled %s", address)
		return nil, syscall.ECONNREFUSED
	}}
	good := target("192.0.2.1", plan.NodeAPIPort)
	for name, targets := range map[string][]nodeapi.Target{
		"another port":  {good, target("192.0.2.1", 22)},
		"a port twice":  {target("192.0.2.1", plan.KubeletPort, plan.KubeletPort)},
		"loopback":      {target("127.0.0.1", plan.NodeAPIPort)},
		"link-local":    {target("fe80::1", plan.NodeAPIPort)},
		"no address":    {{Ports: good.Ports}},
		"too many here": slices.Repeat([]nodeapi.Target{good}, nodeapi.MaxTargets+1),
	} {
		if _, err := e.Examine(t.Context(), nodeapi.ExamineQuery{Targets: targets, PathsOnly: true}); !nodeapi.IsCode(err, nodeapi.CodeInvalid) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// narrow is a connection over a link that drops packets above a size.
type narrow struct {
	net.Conn
	mtu int
}

func (n narrow) Write(p []byte) (int, error) {
	if min(len(p)+52, 1500) > n.mtu {
		return len(p), nil
	}
	return n.Conn.Write(p)
}

func TestPaths(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	// The last is a machine that takes connections and is too busy to read.
	mtus := map[string]int{"192.0.2.1:6440": 1500, "192.0.2.2:6440": 1410, "192.0.2.3:6440": 0}
	e := &Examiner{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		mtu, listens := mtus[address]
		if strings.HasSuffix(address, ":2380") {
			return nil, os.ErrDeadlineExceeded
		} else if !listens {
			return nil, syscall.ECONNREFUSED
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
		return narrow{conn, mtu}, err
	}}
	e.Called("w-1", netip.MustParseAddr("::ffff:192.0.2.99"))
	e.Called("w-2", netip.MustParseAddr("192.0.2.22"))
	targets := []nodeapi.Target{target("192.0.2.1", 6440, 2379, 2380), target("192.0.2.2", 6440), target("192.0.2.3", 6440)}
	got, err := e.Examine(t.Context(), nodeapi.ExamineQuery{Targets: targets, PathsOnly: true, Missing: []string{"w-1", "w-3"}})
	open := nodeapi.Probe{Port: 6440, Outcome: nodeapi.PortOpen}
	want := nodeapi.Examination{
		Callers: map[string]netip.Addr{"w-1": netip.MustParseAddr("192.0.2.99")},
		Paths: []nodeapi.Path{
			{To: targets[0].Peer, Ports: []nodeapi.Probe{open, {Port: 2379, Outcome: nodeapi.PortRefused}, {Port: 2380, Outcome: nodeapi.PortSilent}}},
			{To: targets[1].Peer, Ports: []nodeapi.Probe{open}, Loss: nodeapi.PacketLoss{Passes: 1400, Dropped: 1420}},
			{To: targets[2].Peer, Ports: []nodeapi.Probe{open}},
		},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestDisks(t *testing.T) {
	a, b := t.TempDir(), t.TempDir()
	missing := filepath.Join(a, "missing")
	if got := disks([]string{a, missing, b}); len(got) != 1 || !slices.Equal(got[0].Paths, []string{a, b}) || got[0].Total == 0 {
		t.Errorf("got %+v", got)
	}
	if syncTime(t.Context(), a) <= 0 || syncTime(t.Context(), missing) != 0 {
		t.Error("only the folder that exists should have a sync time")
	}
	if left, _ := os.ReadDir(a); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestMachineIDsCompareWithoutBeingShown(t *testing.T) {
	id := strings.Repeat("ab", 16)
	first, clone, other := machineID(write(t, id+"\n")), machineID(write(t, id)), machineID(write(t, strings.Repeat("cd", 16)))
	if first != clone || first == other || strings.Contains(id, first) || machineID(write(t, "uninitialized\n")) != "" {
		t.Errorf("got %q, %q and %q", first, clone, other)
	}
}

func TestCertificatesAreOverdueAfterTheLatestRenewal(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	secrets, err := pki.NewSecrets("test", now)
	if err != nil {
		t.Fatal(err)
	}
	ca, err := secrets.EtcdCA.Signer()
	if err != nil {
		t.Fatal(err)
	}
	pair, err := ca.Issue(pki.Subject{CommonName: "x", Client: true}, now, 12*time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	if got, ok := certificate(write(t, pair.Key+pair.Cert), 12*time.Hour); !ok || got.CA || !got.Overdue.Equal(now.Add(11*time.Hour)) {
		t.Errorf("got %+v", got)
	}
	if got, ok := certificate(write(t, secrets.EtcdCA.Bundle()), time.Hour); !ok || !got.CA || got.NotAfter.Sub(got.Overdue) != caNotice {
		t.Errorf("got %+v", got)
	}
}
