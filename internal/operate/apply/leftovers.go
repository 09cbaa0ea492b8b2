package apply

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/objects"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// The user's objects are never pruned, so this file names the objects that an edit or a rollback leaves in the cluster.

// shownLeftovers bounds the notes. kubectl lists them all by their label.
const shownLeftovers = 20

func changesManifests(n NodeChange) bool {
	return n.present != nil && n.next != nil && n.takesPart() && !reflect.DeepEqual(n.present.Manifests, n.next.Manifests)
}

// notePlannedLeftovers also looks after a rollout that did not get through, whose objects no node's plan may have.
func (o *Operator) notePlannedLeftovers(ctx context.Context, c *cluster, nodes []NodeChange) []string {
	planes := where(nodes, func(n NodeChange) bool { return n.next != nil && n.takesPart() })
	changing := where(planes, changesManifests)
	if len(planes) == 0 || len(changing) == 0 && c.rollout.State != nodeapi.RolloutStopped && c.rollout.State != nodeapi.RolloutStalled {
		return nil
	}
	var dropped []declaration
	if len(changing) > 0 {
		dropped = declarations(changing[0].present)
	}
	return o.noteLeftovers(ctx, c.answers, planes[0].next, dropped, nil)
}

func (o *Operator) noteRolledBack(ctx context.Context, r *Report) []string {
	changing := where(r.Nodes, changesManifests)
	if len(changing) == 0 {
		return nil
	}
	return o.noteLeftovers(ctx, o.Fleet.Survey(ctx, r.controlPlanes), changing[0].present, nil, declarations(changing[0].next))
}

// noteLeftovers names what was applied and is not in a plan. The last release did not label its objects,
// so those of an earlier plan are named too.
func (o *Operator) noteLeftovers(ctx context.Context, answers fleet.Answers, p *plan.Plan, earlier, stopped []declaration) (notes []string) {
	applied, err := o.applied(ctx, answers)
	if err != nil {
		notes = append(notes, "objects that stay behind could not all be listed: "+nodeapi.OneLine(err.Error()))
	}
	var left []string
	declared, tried := identities(declarations(p)), identities(stopped)
	if stopped == nil {
		maps.Copy(declared, identities(removals(p))) // the rollout deletes those
	}
	name := func(id objects.Identity) {
		why := "no manifest declares it any more"
		if tried[id] {
			why = "only the stopped rollout declares it"
		}
		left = append(left, fmt.Sprintf("%s stays in the cluster, although %s", id, why))
	}
	for _, id := range applied {
		if !declared[id] && id.Name != objects.RemovedPolicy {
			declared[id] = true
			name(id)
		}
	}
	for _, d := range earlier {
		id := objects.IdentityOf(d.Object)
		if unscoped := (objects.Identity{Group: id.Group, Kind: id.Kind, Name: id.Name}); !declared[id] && !slices.Contains(applied, unscoped) {
			id.Namespace = d.Metadata.Namespace
			name(id)
		}
	}
	slices.Sort(left)
	notes = append(notes, left[:min(len(left), shownLeftovers)]...)
	if more := len(left) - shownLeftovers; more > 0 {
		notes = append(notes, fmt.Sprintf("so do %d more; all that was applied has the label %s", more, objects.Label))
	}
	return notes
}

// identities has each with and without its namespace, since a manifest does not show whether its kind has those.
func identities(all []declaration) map[objects.Identity]bool {
	set := map[objects.Identity]bool{}
	for _, d := range all {
		id := objects.IdentityOf(d.Object)
		set[id], set[objects.Identity{Group: id.Group, Kind: id.Kind, Name: id.Name}] = true, true
	}
	return set
}

func (o *Operator) applied(ctx context.Context, answers fleet.Answers) ([]objects.Identity, error) {
	planes := answers.Where(fleet.Answer.Serves)
	if len(planes) == 0 {
		return nil, errors.New("no API server is ready")
	}
	api, err := o.Fleet.Kubernetes(planes[0].Node)
	if err != nil {
		return nil, err
	}
	return objects.Applied(ctx, api.RESTClient())
}
