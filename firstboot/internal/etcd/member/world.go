package member

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const changeTimeout = 5 * time.Second

var waitForReady = grpc.WaitForReady(true)

// world is the real membership.World.
type world struct {
	Config
	disk
	// client and records go to the node's own member.
	client  *clientv3.Client
	records *store.Records
	metrics http.Client
	// serving is true if the client port answered last time, so that the metrics need no scraping.
	serving atomic.Bool
	// restarted is the last learner that Promote has restarted.
	restarted atomic.Uint64
	witnesses witnesses
}

func (*world) Now() time.Time   { return time.Now() }
func (*world) NewNonce() string { return rand.Text() }

func (w *world) Tombstoned() bool {
	_, removed := w.Peers.Tombstones.Of(w.Plan.Node.Identity)
	return removed
}

func (w *world) Ask(ctx context.Context, peers []plan.Peer) []membership.Answer {
	return w.Peers.AskEtcd(ctx, peers, nodeapi.EtcdQuery{Declared: w.Plan.Cluster.Etcd})
}

func (*world) Answers(ctx context.Context, address netip.Addr) bool {
	return store.Listens(ctx, address)
}

func (w *world) StartEtcd(ctx context.Context, boot membership.Boot) error {
	if err := durable.Write(plan.EtcdEnvPath, 0o644, []byte(bootEnv(w.Plan.Node.Peer(), boot))); err != nil {
		return err
	}
	_, err := w.Units.Start(ctx, plan.EtcdUnit)
	return err
}

// bootEnv names no members once etcd has a WAL. Should that vanish while etcd runs, systemd's
// restart then fails, rather than starting an old voter that has forgotten its votes.
func bootEnv(self plan.Peer, boot membership.Boot) string {
	env := "ETCD_INITIAL_CLUSTER_STATE=existing\n"
	if boot.Token != "" {
		env = "ETCD_INITIAL_CLUSTER_STATE=new\nETCD_INITIAL_CLUSTER_TOKEN=" + boot.Token + "\n"
	}
	var members []string
	for i, member := range boot.Members {
		if member.Address == self.Address {
			member.Name = self.Name
		} else if member.Name == "" {
			member.Name = fmt.Sprintf("unstarted_%d", i)
		}
		members = append(members, member.Name+"="+member.URL(plan.EtcdPeerPort))
	}
	if members != nil {
		env += "ETCD_INITIAL_CLUSTER=" + strings.Join(members, ",") + "\n"
	}
	return env
}

func (w *world) StopEtcd(ctx context.Context) error {
	defer w.serving.Store(false)
	return w.Units.Stop(ctx, plan.EtcdUnit)
}

// through makes one change of membership by way of another member.
func (w *world) through(ctx context.Context, via plan.Peer, change func(context.Context, clientv3.Cluster) error) error {
	client, err := store.Dial(w.TLS, via.URL(plan.EtcdClientPort))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	if err := change(ctx, client); err != nil {
		return fmt.Errorf("through %s, port %d: %w", via, plan.EtcdClientPort, err)
	}
	return nil
}

func (w *world) RemoveMember(ctx context.Context, via plan.Peer, id uint64) error {
	return w.through(ctx, via, func(ctx context.Context, cluster clientv3.Cluster) error {
		_, err := cluster.MemberRemove(ctx, id)
		return err
	})
}

func (w *world) AddLearner(ctx context.Context, via plan.Peer) (id uint64, members []nodeapi.Member, err error) {
	err = w.through(ctx, via, func(ctx context.Context, cluster clientv3.Cluster) error {
		added, err := cluster.MemberAddAsLearner(ctx, []string{w.Plan.Node.Peer().URL(plan.EtcdPeerPort)})
		if err == nil {
			id, members = added.Member.ID, store.Members(added.Members)
		}
		return err
	})
	return id, members, err
}

// Promote first restarts, once, a learner that has its data and does not serve. A new member serves
// only after it has seen its own announcement applied. If that came within the leader's snapshot, it
// never sees it, and waits seven seconds before it tries again. A learner is no part of the quorum.
func (w *world) Promote(ctx context.Context, via plan.Peer, id uint64) error {
	if !w.serving.Load() && w.restarted.Swap(id) != id {
		slog.Info("etcd: restarting the learner, which has its data and does not serve yet")
		return w.Units.Restart(ctx, plan.EtcdUnit)
	}
	return w.through(ctx, via, func(ctx context.Context, cluster clientv3.Cluster) error {
		_, err := cluster.MemberPromote(ctx, id)
		return err
	})
}
