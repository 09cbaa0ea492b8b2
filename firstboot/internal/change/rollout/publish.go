package rollout

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// mayReplace returns an error unless a publication may take the place of the latest rollout.
func mayReplace(latest nodeapi.Rollout, replaces int) error {
	switch {
	case latest.State == nodeapi.RolloutMoving:
		return nodeapi.Errorf(nodeapi.CodeRefused, "rollout %d, %s, is still moving; wait for it with `rekindle status`", latest.ID, latest.Origin())
	case latest.ID != replaces:
		return nodeapi.Errorf(nodeapi.CodeRefused, "rollout %d, %s, came in between; get its lock file, and run the command again", latest.ID, latest.Origin())
	}
	return nil
}

// mayFollow returns an error unless a plan continues the history of its owner.
func mayFollow(owner string, seen, next plan.Ref) error {
	switch {
	case next.Serial < seen.Serial:
		return nodeapi.Errorf(nodeapi.CodeRefused, "the lock file is stale: it has serial %d for %s, and the cluster has seen %d; get the latest lock file", next.Serial, owner, seen.Serial)
	case next.Serial == seen.Serial && next.Hash != seen.Hash:
		return nodeapi.Errorf(nodeapi.CodeRefused, "the lock file has diverged: its serial %d for %s is another plan than the cluster's; get the lock file that was last applied, and make the change again", next.Serial, owner)
	}
	return nil
}

// Publish begins a rollout from the body of nodeapi.RoutePublish.
func (s *Store) Publish(ctx context.Context, cluster string, body io.Reader) (nodeapi.Rollout, error) {
	var none nodeapi.Rollout
	limited := &io.LimitedReader{R: body, N: nodeapi.MaxMessage}
	stream := json.NewDecoder(limited)
	var header nodeapi.Publication
	if err := stream.Decode(&header); err != nil {
		return none, nodeapi.Errorf(nodeapi.CodeInvalid, "reading the publication: %v", err)
	} else if header.Plans < 1 {
		return none, nodeapi.Errorf(nodeapi.CodeInvalid, "the publication holds no plan")
	}
	latest, published, committed, err := s.all(ctx, cluster)
	if err == nil {
		err = mayReplace(latest.Rollout, header.Replaces)
	}
	if err != nil {
		return none, err
	}

	index := Entries{}
	for i := range header.Plans {
		var sealed json.RawMessage
		var p *plan.Opened
		limited.N = nodeapi.MaxPlan
		if err = stream.Decode(&sealed); err == nil {
			p, err = plan.Open(s.Trust, append(sealed, '\n'))
		}
		if err != nil {
			return none, nodeapi.Errorf(nodeapi.CodeInvalid, "plan %d of %d is refused, so none was published: %v", i+1, header.Plans, err)
		}
		owner := p.Node.Owner().Name
		if _, twice := index[owner]; twice {
			return none, nodeapi.Errorf(nodeapi.CodeInvalid, "there are two plans for %s", owner)
		}
		if err := mayFollow(owner, nodeapi.OwnerPlans{Published: published[owner].Ref, Committed: committed[owner].Ref}.Newest(), p.Ref); err != nil {
			return none, err
		}
		index[owner] = entryOf(p)
		if before := published[owner]; before.Ref != p.Ref || before.Dropped {
			if err := s.putBlob(ctx, blobOf(p.Ref), p.Sealed); err != nil {
				return none, err
			}
		}
	}
	for owner, e := range published {
		if _, kept := index[owner]; !kept {
			index[owner] = Entry{Ref: e.Ref, Dropped: true}
		}
	}
	return s.begin(ctx, cluster, header, index)
}

func (s *Store) begin(ctx context.Context, cluster string, header nodeapi.Publication, index Entries) (nodeapi.Rollout, error) {
	content, err := json.Marshal(index)
	if err != nil {
		return nodeapi.Rollout{}, err
	}
	name := fmt.Sprintf("index-%x", sha256.Sum256(content))
	if err := s.putBlob(ctx, name, content); err != nil {
		return nodeapi.Rollout{}, err
	}
	// The conductor may write the record meanwhile, which is no reason to refuse.
	for {
		latest, err := s.record(ctx, cluster)
		if err == nil {
			err = mayReplace(latest.Rollout, header.Replaces)
		}
		if err != nil {
			return nodeapi.Rollout{}, err
		}
		next := Record{Cluster: cluster, Index: name, Cordoned: latest.Cordoned, revision: latest.revision, Rollout: nodeapi.Rollout{
			ID: latest.ID + 1, State: nodeapi.RolloutMoving, Published: time.Now().UTC().Truncate(time.Second), By: header.By,
			KeepBarePods: header.KeepBarePods,
		}}
		if err := s.saveRecord(ctx, &next); !errors.Is(err, errOvertaken) {
			if err == nil {
				slog.Info("a rollout was published", "id", next.ID, "by", next.By)
			}
			return next.Rollout, err
		}
	}
}
