package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/apply/diff"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// maxCalls bounds the plans that are being fetched and compared.
const maxCalls = 16

// Standing says what a node's new plan is compared with.
type Standing string

// The standings.
const (
	// Running is compared with the plan that it runs.
	Running Standing = "running"
	// Away does not answer or has just been reimaged, and is compared with its committed plan.
	Away Standing = "away"
	// Pool is compared with the plan that a new clone gets.
	Pool Standing = "pool"
	// New has no plan in the cluster, since it has never joined.
	New Standing = "new"
)

// NodeChange is what becomes of one node or pool.
type NodeChange struct {
	Name     string   `json:"name"`
	Standing Standing `json:"standing"`
	From     plan.Ref `json:"from,omitzero"`
	To       plan.Ref `json:"to"`
	// Was and Will are the releases in those plans.
	Was  plan.Versions `json:"fromVersions,omitzero"`
	Will plan.Versions `json:"toVersions"`
	plan.Change
	Diff []diff.Change `json:"diff,omitempty"`

	// migrated is true if its present plan has format 1.
	newFirstboot, migrated bool
	// edited is true if more than its keys would change.
	edited bool
	// unseen is true if only the hashes are known.
	unseen bool
	// present and next are the plans, if they have an API server. present is nil for a new node.
	present, next *plan.Plan
	addresses     []netip.Addr
	// downloads are those that the new plan adds, if it names no server to get them from.
	downloads []download
}

// String returns the name.
func (n NodeChange) String() string { return n.Name }

// Edited reports whether more than the keys differ between its plans.
func (n NodeChange) Edited() bool { return n.edited }

// OwnEncryption reports whether its API server takes the keys for Secrets from another file than Rekindle's.
func (n NodeChange) OwnEncryption() bool {
	return n.next != nil && n.next.APIServer.EncryptionConfig != plan.EncryptionConfigPath
}

// takesPart reports whether the node gets its new plan from a rollout.
func (n NodeChange) takesPart() bool { return n.Standing != New && len(n.Reimage) == 0 }

func (o *Operator) compare(ctx context.Context, c *cluster, out *generator.Output) ([]NodeChange, error) {
	configs := out.Index.Configs()
	nodes := make([]NodeChange, len(configs))
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(maxCalls)
	answers := c.answers.ByName()
	count, stop := o.Fleet.Count("Compared", len(configs))
	defer stop()
	for i, config := range configs {
		calls.Go(func() (err error) {
			defer count()
			nodes[i], err = o.compareOne(ctx, c, *cmp.Or(answers[config.Name], &fleet.Answer{}), config.Name, out)
			return err
		})
	}
	return nodes, calls.Wait()
}

func (o *Operator) compareOne(ctx context.Context, c *cluster, answer fleet.Answer, name string, out *generator.Output) (NodeChange, error) {
	next := out.Summaries[name]
	n := NodeChange{Name: name, Standing: Away, From: c.rollout.Plans[name].Committed, To: next.Ref, Will: next.Versions, addresses: next.Addresses}
	switch {
	case runs(answer):
		n.Standing, n.From = Running, answer.Status.Plan.Good
	case n.From.IsZero():
		n.Standing = New
	case out.Lock.Nodes[name].Pool:
		n.Standing = Pool
	}
	same := n.From.Hash == n.To.Hash
	if same {
		n.Was = n.Will
	}
	if n.Will.APIServer.IsZero() && (same || n.Standing == New) {
		return n, nil
	}
	to, err := plan.Open(o.Fleet.Trust, out.Plans[name])
	if err != nil {
		return n, fmt.Errorf("reading the new plan of %s: %w", name, err)
	}
	if to.Plan.HasUnit(plan.APIServerUnit) {
		n.next = to.Plan
	}
	if same {
		n.present = n.next
	}
	if same || n.Standing == New {
		return n, nil
	}

	from, err := o.presentPlan(ctx, c, n, answer.Node)
	if err != nil && n.Standing == Running && !c.rollout.Plans[name].Committed.IsZero() {
		// It has gone since it answered, as when its turn in a rollout begins.
		n.Standing = Away
		from, err = o.presentPlan(ctx, c, n, answer.Node)
	}
	if err != nil {
		return n, fmt.Errorf("reading the present plan of %s: %w", name, err)
	}
	n.From, n.Was, n.newFirstboot = from.Ref, from.Plan.Versions(), from.Envelope.Firstboot != to.Envelope.Firstboot
	n.Change, n.downloads = plan.Compare(from.Plan, to.Plan, n.newFirstboot), addedDownloads(from.Plan, to.Plan)
	n.edited = from.Plan.Outline(from.Envelope.Firstboot) != to.Plan.Outline(to.Envelope.Firstboot)
	if n.migrated = from.Plan.Migrated; from.Plan.HasUnit(plan.APIServerUnit) {
		n.present = from.Plan
	}
	n.Diff, err = diff.Between(from.Plan, from.Envelope.Firstboot, to.Plan, to.Envelope.Firstboot)
	return n, err
}

func (o *Operator) presentPlan(ctx context.Context, c *cluster, n NodeChange, node fleet.Node) (*plan.Opened, error) {
	// A plan may be large, and the link slow.
	ctx, cancel := context.WithTimeout(ctx, 10*fleet.CallTimeout)
	defer cancel()
	if n.Standing == Running {
		running, err := o.Fleet.Client(node).RunningPlan(ctx)
		if err != nil {
			return nil, fleet.Explain(node, err)
		}
		return o.open(running)
	}
	committed, err := o.committed(ctx, c, n.Name)
	if err != nil {
		return nil, err
	}
	return o.open(committed.Sealed)
}

func (o *Operator) open(sealed []byte) (*plan.Opened, error) {
	opened, err := plan.Open(o.Fleet.Trust.WithRetired(), sealed)
	if err == nil && opened.Plan == nil {
		return nil, fmt.Errorf("it has format %d, and this rekindle reads format %d; use the newer rekindle that made it", opened.Envelope.Format, plan.Format)
	}
	return opened, err
}

// committed asks the control planes in turn, since any of them may be restarting.
func (o *Operator) committed(ctx context.Context, c *cluster, owner string) (nodeapi.Committed, error) {
	var failures []error
	for _, node := range c.controlPlanes {
		committed, err := o.Fleet.CommittedPlan(ctx, node, owner)
		if err == nil && (committed.Current || committed.Sealed != nil) {
			return committed, nil
		}
		failures = append(failures, fleet.Explain(node, cmp.Or(err, errors.New("it has no etcd quorum"))))
	}
	return nodeapi.Committed{}, errors.Join(failures...)
}
