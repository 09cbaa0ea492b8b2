package trial

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

const askTimeout = 8 * time.Second

// Decided reports whether the node knows for good which plan to run.
func (n *Node) Decided() bool { return n.decided.Load() }

// MayRunEtcd returns nil once a blank node has the best plan that can be had without quorum. etcd
// cannot wait for more, since the quorum may need it.
func (n *Node) MayRunEtcd(ctx context.Context) error {
	if n.Decided() || n.heard.Load() {
		return nil
	}
	if err := n.Decide(ctx); !n.Decided() && !n.heard.Load() {
		return err
	}
	return nil
}

// Decide makes one try to learn which plan a blank node runs, and returns nil if it is this run's.
// If it is another, firstboot starts anew.
func (n *Node) Decide(ctx context.Context) error {
	if n.Decided() {
		return nil
	}
	replies := n.ask(ctx)
	if answer, found := best(replies); found {
		if err := n.heed(ctx, answer); err != nil || n.Decided() {
			return err
		}
	}
	var causes []string
	for _, r := range replies {
		if r.Err != nil {
			causes = append(causes, fmt.Sprintf("%s: %v", r.Peer.Name, r.Err))
		} else {
			causes = append(causes, r.Peer.Name+" has no etcd quorum")
		}
	}
	return steps.Wait("the cluster to say which plan it runs", errors.New(strings.Join(causes, "; ")), "see what the etcd nodes wait for")
}

// ask stops at the first answer that was read with quorum.
func (n *Node) ask(ctx context.Context) (replies []Reply) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	owner := n.Store.owner()
	query := nodeapi.CommittedQuery{Owner: owner, Serial: n.Store.Embedded.Ref.Serial}
	if n.Local != nil {
		answer, founding, err := n.Local(ctx, owner)
		replies = append(replies, Reply{n.Self, answer, err})
		if err == nil && (answer.Current || founding) {
			return replies
		}
	}
	for _, peers := range n.Keepers() {
		incoming := make(chan Reply, len(peers))
		for _, peer := range peers {
			go func() {
				answer, err := n.Peers.AskCommitted(ctx, n.Self.Address, peer.Address, query)
				incoming <- Reply{peer, answer, n.Peers.Heed(err)}
			}()
		}
		for range peers {
			reply := <-incoming
			if replies = append(replies, reply); reply.Err == nil && reply.Committed.Current {
				return replies
			}
		}
	}
	return replies
}

func (n *Node) heed(ctx context.Context, answer nodeapi.Committed) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.Decided() {
		return nil
	}
	if answer.Published != nil {
		if err := n.Foresee(*answer.Published); err != nil {
			return err
		}
	}
	chosen, why := n.Running, ""
	if answer.Current || answer.Sealed != nil {
		committed, err := n.committedIn(answer)
		if err != nil {
			return err
		}
		keys, err := ownKeys()
		if err != nil {
			return err
		}
		if chosen, why, err = Choose(n.Store.Embedded, committed, answer, keys); err != nil {
			n.heard.Store(false)
			if committed != nil && committed.Plan != nil && committed.Ref.Serial > n.Running.Ref.Serial {
				err = errors.Join(err, n.Outdated(ctx, nodeapi.PlanSSHKeys{Serial: committed.Ref.Serial, Lines: committed.Plan.Machine.SSHKeys}))
			}
			return n.needsConfig(err, answer)
		}
	}
	if !answer.Current {
		why = ""
	}
	if chosen.Ref != n.Running.Ref {
		return n.adopt(ctx, chosen, why)
	}
	if why != "" {
		if err := n.Store.save(State{Good: chosen.Ref, Why: why}); err != nil {
			return err
		}
		n.fits.Store(true)
		n.decided.Store(true)
	}
	n.heard.Store(true)
	return nil
}

// ownKeys returns the node's encryption config, which only control planes have.
func ownKeys() ([]byte, error) {
	keys, err := os.ReadFile(plan.EncryptionConfigPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return keys, err
}

// committedIn returns nil if the answer holds no plan, or one that a rotation has left behind.
func (n *Node) committedIn(answer nodeapi.Committed) (*plan.Opened, error) {
	if answer.Sealed == nil {
		return nil, nil
	}
	committed, err := n.Store.Verify(answer.Sealed)
	if errors.Is(err, pki.ErrNotSigned) {
		if _, retired := n.Store.open(n.Store.Trust.WithRetired(), answer.Sealed); retired == nil {
			return nil, nil
		}
		return nil, steps.Wait("a genuine plan from the cluster", err, "if `rekindle rotate --all` has begun, reimage it from a newly generated config")
	} else if err != nil {
		return nil, steps.Wait("a genuine plan from the cluster", err, "")
	}
	if _, newest := plan.NewestKeys(answer.Core); committed.Plan != nil && committed.Plan.Keys.Step+1 < newest.Step {
		return nil, nil
	}
	return committed, nil
}

func (n *Node) needsConfig(cause error, answer nodeapi.Committed) error {
	config := "the config that `rekindle generate` makes from the cluster file as it was last applied"
	if answer.Seen > 0 {
		config += fmt.Sprintf(", which holds plan %d or a later one", answer.Seen)
	}
	return steps.Wait(nodeapi.ForNewConfig, cause, "reimage it from "+config)
}

func (n *Node) adopt(ctx context.Context, chosen *plan.Opened, why string) error {
	n.heard.Store(false)
	if err := n.fetchFirstboot(ctx, chosen); err != nil {
		return err
	}
	if err := n.Store.keep(chosen); err != nil {
		return err
	}
	if err := n.Store.save(State{Good: chosen.Ref, Why: why}); err != nil {
		return err
	}
	if _, err := n.Store.handOver(ctx, chosen); err != nil {
		return err
	}
	slog.Info("taking the cluster's plan", "serial", chosen.Ref.Serial, "embedded", n.Store.Embedded.Ref.Serial)
	return startAnew(ctx, n.System)
}

// startAnew restarts firstboot, which ends ctx.
func startAnew(ctx context.Context, system System) error {
	if err := system.Control(ctx, "restart", plan.FirstbootUnit); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-time.After(askTimeout):
	}
	return steps.Wait("firstboot to start again", nil, "")
}
