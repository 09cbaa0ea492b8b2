package member

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

const testQuota = 8 << 20

// member is a real etcd, whose fellow members are made up.
type member struct {
	*Defragmenter
	t      *testing.T
	others []nodeapi.EtcdState
}

func start(t *testing.T) *member {
	bin := os.Getenv("REKINDLE_ETCD_BIN")
	if bin == "" {
		t.Skip("REKINDLE_ETCD_BIN is not set")
	}
	dir := t.TempDir()
	t.Chdir(dir) // a socket's path must be short
	cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "etcd"), "--data-dir=data", "--unsafe-no-fsync", fmt.Sprint("--quota-backend-bytes=", testQuota),
		"--listen-client-urls=unix://client:0", "--advertise-client-urls=unix://client:0", "--backend-batch-limit=1",
		"--listen-peer-urls=unix://peer:0", "--initial-advertise-peer-urls=unix://peer:0", "--initial-cluster=default=unix://peer:0")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	client, err := store.Dial(nil, "unix://client:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	m := &member{t: t}
	m.Defragmenter = &Defragmenter{Etcd: client, Free: func() (uint64, error) { return 1 << 30, nil }, Others: func(context.Context) []nodeapi.EtcdState { return m.others }}
	m.must(m.put("first"))
	return m
}

func (m *member) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *member) put(key string) error {
	ctx, cancel := context.WithTimeout(m.t.Context(), time.Minute)
	defer cancel()
	// Values that span pages would leave gaps, which defragmenting wins back.
	var puts []clientv3.Op
	for i := range 100 {
		puts = append(puts, clientv3.OpPut(fmt.Sprint(key, "/", i), strings.Repeat("x", 400)))
	}
	_, err := m.Etcd.Txn(ctx).Then(puts...).Commit()
	return err
}

func (m *member) space() nodeapi.EtcdSpace {
	m.t.Helper()
	space, err := m.Measure(m.t.Context())
	m.must(err)
	return space
}

// round is one that follows the last after a long time.
func (m *member) round() nodeapi.EtcdSpace {
	m.t.Helper()
	m.notBefore = time.Time{}
	m.must(m.Round(m.t.Context()))
	return m.space()
}

func TestAMemberNearItsQuotaDefragmentsInItsTurn(t *testing.T) {
	m := start(t)
	for m.space().Size < testQuota*82/100 {
		m.must(m.put("churn"))
	}
	if space := m.round(); space.Size < testQuota*8/10 || m.tried != 0 {
		t.Fatalf("it rewrote a database that is all in use: %+v", space)
	}
	_, revision, err := m.measure(t.Context())
	m.must(err)
	_, err = m.Etcd.Compact(t.Context(), revision, clientv3.WithCompactPhysical())
	m.must(err)
	for i := 0; !worthRewriting(m.space()); i++ {
		if m.must(m.put("churn")); i == 20 {
			t.Fatalf("compacting freed nothing: %+v", m.space())
		}
	}

	for name, other := range map[string]nodeapi.EtcdState{"is down": {}, "defragments": {Quorum: true, Space: nodeapi.EtcdSpace{Defragmenting: true}}} {
		if m.others = []nodeapi.EtcdState{{Quorum: true}, other}; !worthRewriting(m.round()) || m.Last().Defragmenting {
			t.Fatalf("it did not give way to a member that %s", name)
		}
	}
	m.Others = func(context.Context) []nodeapi.EtcdState {
		if !m.Last().Defragmenting {
			t.Error("it asked the others before it told them")
		}
		return []nodeapi.EtcdState{{Quorum: true}}
	}
	plenty := m.Free
	m.Free = func() (uint64, error) { return 1000, nil }
	if err := m.Round(t.Context()); err == nil || !worthRewriting(m.space()) {
		t.Fatalf("on a full disk: %v", err)
	}
	if m.Free = plenty; m.round().Size > testQuota/4 {
		t.Errorf("it is still large: %+v", m.space())
	}
}

func TestTheAlarmIsLiftedOnceEveryMemberHasRoom(t *testing.T) {
	m := start(t)
	var err error
	for i := 0; err == nil; i++ {
		err = m.put(fmt.Sprint("ballast/", i))
	}
	if !errors.Is(err, rpctypes.ErrNoSpace) {
		t.Fatal(err)
	}
	m.round()
	if space := m.round(); !alarmed(space) || space.Alarms[0].MemberID == 0 {
		t.Fatalf("with nothing deleted: %+v", space)
	}

	_, err = m.Etcd.Delete(t.Context(), "ballast/", clientv3.WithPrefix())
	m.must(err)
	down, full := nodeapi.EtcdState{}, nodeapi.EtcdState{Quorum: true, Space: nodeapi.EtcdSpace{Size: testQuota, Quota: testQuota}}
	m.others = []nodeapi.EtcdState{down, full}
	m.round()
	if space := m.round(); !roomy(space) || !alarmed(space) {
		t.Fatalf("while another member is full: %+v", space)
	}
	m.others = []nodeapi.EtcdState{down}
	m.round()
	m.must(m.put("again"))
}
