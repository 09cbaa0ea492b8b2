package member

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/membership"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	// revisionsPerEpoch gives each epoch a range of its own, so that revisions rise even when the
	// same snapshot is restored twice, and no watcher takes the new cluster for one that it knows.
	revisionsPerEpoch = 100_000_000_000
	minRevisionBump   = 1_000_000_000
	// recoveryReserve holds the two WAL files that etcd allocates ahead, and as much again.
	recoveryReserve = 256 << 20
	replayTimeout   = 10 * time.Minute
)

// Recover makes this node the only member of a new cluster. The old data is not touched until the
// new is whole on disk; from then on a restart of firstboot finishes the job.
func (m *Member) Recover(ctx context.Context, recovery nodeapi.Recovery, upload io.Reader) (nodeapi.Aside, error) {
	epoch, err := recovery.Epoch.Open(m.world.records.Trust)
	if err != nil {
		return nodeapi.Aside{}, nodeapi.Errorf(nodeapi.CodeInvalid, "%v", err)
	}
	if epoch.Node != m.node.Self.Name || m.world.Tombstoned() {
		return nodeapi.Aside{}, nodeapi.Errorf(nodeapi.CodeRefused, "the epoch is for %s, or this node was removed", epoch.Node)
	}
	if err := m.mayMoveData(); err != nil {
		return nodeapi.Aside{}, err
	}
	m.recovering.Lock()
	defer m.recovering.Unlock()
	staging := m.world.staging()
	if err := errors.Join(os.RemoveAll(staging), os.MkdirAll(staging, 0o700)); err != nil {
		return nodeapi.Aside{}, err
	}
	defer os.RemoveAll(staging)
	snapshot := filepath.Join(staging, "snapshot.db")
	free, _, err := diskSpace(staging)
	if err != nil {
		return nodeapi.Aside{}, err
	}
	if err := roomFor(recovery.Source, m.world.size(), free); err != nil {
		return nodeapi.Aside{}, err
	}
	if recovery.Source == nodeapi.FromSnapshot {
		// The upload is there twice by the end, and a live member on this disk must not be starved.
		err := durable.Copy(snapshot, 0o600, http.MaxBytesReader(nil, io.NopCloser(upload), int64(free-recoveryReserve)/2))
		if _, tooBig := errors.AsType[*http.MaxBytesError](err); tooBig {
			return nodeapi.Aside{}, noRoom(free, "twice the snapshot's size")
		} else if err != nil {
			return nodeapi.Aside{}, fmt.Errorf("receiving the snapshot: %w", err)
		}
		if err := nodeapi.VerifySnapshot(snapshot); err != nil {
			return nodeapi.Aside{}, nodeapi.Errorf(nodeapi.CodeInvalid, "the snapshot is refused: %v", err)
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.Wake.Raise()
	state, err := m.State(ctx)
	switch {
	case err != nil:
		return nodeapi.Aside{}, err
	case state.Cluster == epoch.Cluster:
		return nodeapi.Aside{}, nil
	case state.Epoch >= epoch.Count:
		return nodeapi.Aside{}, nodeapi.Errorf(nodeapi.CodeRefused, "%s is at epoch %d already; run the command again", state.Name, state.Epoch)
	}
	lineage := nodeapi.Lineage{Cluster: epoch.Cluster, Epoch: epoch.Count, Proof: recovery.Epoch}
	if err := m.stage(ctx, recovery.Source, state, lineage, snapshot); err != nil {
		return nodeapi.Aside{}, err
	}
	if err := durable.Rename(staging, m.world.incoming()); err != nil {
		return nodeapi.Aside{}, err
	}
	path, err := m.finishRecovery(context.WithoutCancel(ctx))
	return nodeapi.Aside{Path: path}, err
}

// roomFor refuses a recovery that would fill the disk. The old data stays, and a replay copies it.
func roomFor(source nodeapi.Source, data, free uint64) error {
	switch {
	case source == nodeapi.FromOwnData && free < recoveryReserve+2*data:
		return noRoom(free, fmt.Sprintf("twice the data's %d MiB", data>>20))
	case free < recoveryReserve:
		return noRoom(free, "room for the new data")
	}
	return nil
}

func noRoom(free uint64, need string) error {
	return nodeapi.Errorf(nodeapi.CodeRefused, "%s has %d MiB free, and the recovery needs %s and %d MiB more; free some space, as in its folder aside",
		plan.EtcdDir, free>>20, need, recoveryReserve>>20)
}

func (m *Member) finishRecovery(ctx context.Context) (string, error) {
	if err := m.world.StopEtcd(ctx); err != nil {
		return "", err
	}
	m.saw(nodeapi.EtcdState{Peer: m.node.Self, Holds: nodeapi.HoldsNothing})
	return m.world.adoptIncoming()
}

// stage builds the new cluster's folder.
func (m *Member) stage(ctx context.Context, source nodeapi.Source, state nodeapi.EtcdState, lineage nodeapi.Lineage, snapshot string) error {
	tools, staging := etcdTools(m.world.Plan.Host.BinDir), m.world.staging()
	switch source {
	case nodeapi.FromOwnData:
		if err := m.mayRecoverFromOwnData(ctx, state); err != nil {
			return err
		}
		if err := m.world.StopEtcd(ctx); err != nil {
			return err
		}
		if err := tools.replay(ctx, dataPath(m.world.current()), snapshot); err != nil {
			return fmt.Errorf("replaying the write-ahead log: %w", err)
		}
		fallthrough
	case nodeapi.FromSnapshot:
		if err := tools.restore(ctx, snapshot, dataPath(staging), m.node.Self, lineage); err != nil {
			return fmt.Errorf("restoring the data: %w", err)
		}
	case nodeapi.FromNothing:
	default:
		return nodeapi.Errorf(nodeapi.CodeInvalid, "%q is not a source", source)
	}
	stored := membership.Recovered(m.node.CA, m.world.NewNonce(), m.node.Self, lineage, source != nodeapi.FromNothing)
	if err := errors.Join(os.RemoveAll(snapshot), durable.Save(statePath(staging), stored)); err != nil {
		return err
	}
	return filepath.WalkDir(staging, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, durable.Sync(path))
	})
}

func (m *Member) mayRecoverFromOwnData(ctx context.Context, state nodeapi.EtcdState) error {
	if state.Holds != nodeapi.HoldsData {
		return nodeapi.Errorf(nodeapi.CodeRefused, "%s holds no data of this cluster", state.Name)
	}
	if state.Learner {
		return nodeapi.Errorf(nodeapi.CodeRefused, "%s is a learner, whose data may be incomplete; recover from a voter or a snapshot", state.Name)
	}
	others := slices.DeleteFunc(plan.MergePeers(nodeapi.PeersOf(state.Members), state.Declared), func(p plan.Peer) bool { return p.Address == state.Address })
	for _, answer := range append(m.world.Ask(ctx, others), membership.Answer{State: state}) {
		if answer.State.Quorum && answer.State.Epoch >= state.Epoch {
			return nodeapi.Errorf(nodeapi.CodeRefused, "%s has quorum, so there is nothing to recover", answer.State.Name)
		}
	}
	return nil
}

// etcdTools is the folder that holds etcd and etcdutl.
type etcdTools string

// replay turns a stopped member's data into a snapshot. The member's database file lags its WAL,
// so a copy is run as a cluster of one, on Unix sockets that no client or peer can reach.
func (t etcdTools) replay(ctx context.Context, data, snapshot string) error {
	dir := filepath.Join(filepath.Dir(snapshot), "replay")
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dataPath(dir), os.DirFS(data)); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(string(t), "etcd"), "--force-new-cluster", "--data-dir=data", "--log-level=error",
		"--listen-peer-urls=unix://peer:0", "--listen-client-urls=unix://client:0", "--advertise-client-urls=unix://client:0",
		"--quota-backend-bytes=-1")
	var said strings.Builder
	cmd.Dir, cmd.Stderr = dir, &said
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() {
		exited <- cmd.Wait()
		cancel()
	}()
	err := saveSnapshot(ctx, "unix://"+filepath.Join(dir, "client:0"), snapshot)
	cancel()
	if exit := <-exited; err != nil {
		first, _, _ := strings.Cut(said.String(), "\n")
		return fmt.Errorf("%w (etcd: %w: %.400s)", err, exit, first)
	}
	return nil
}

func saveSnapshot(ctx context.Context, endpoint, path string) error {
	client, err := store.Dial(nil, endpoint)
	if err != nil {
		return err
	}
	defer client.Close()
	// A linearizable read returns only when the whole log has been applied.
	if _, err := client.Get(ctx, nodeapi.KeyCA); err != nil {
		return err
	}
	stream, err := client.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	return durable.Copy(path, 0o600, stream)
}

func (t etcdTools) restore(ctx context.Context, snapshot, data string, self plan.Peer, lineage nodeapi.Lineage) error {
	etcdutl := filepath.Join(string(t), "etcdutl")
	out, err := host.Run(ctx, etcdutl, "snapshot", "status", "--write-out=json", snapshot)
	if err != nil {
		return err
	}
	var status struct{ Revision int64 }
	if err := json.Unmarshal(out, &status); err != nil {
		return fmt.Errorf("reading etcdutl's answer: %w", err)
	}
	bump := max(int64(lineage.Epoch)*revisionsPerEpoch-status.Revision, minRevisionBump)
	peerURL := self.URL(plan.EtcdPeerPort)
	_, err = host.Run(ctx, etcdutl, "snapshot", "restore", snapshot, "--data-dir="+data, "--name="+self.Name,
		"--initial-cluster="+self.Name+"="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster-token="+lineage.Cluster,
		"--bump-revision="+strconv.FormatInt(bump, 10), "--mark-compacted")
	return err
}
