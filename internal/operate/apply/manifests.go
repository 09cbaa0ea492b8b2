package apply

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/objects"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// maxRejections bounds the refusals, and the notes.
const maxRejections = 5

// declaration is an object, and the manifest that has the last word on it.
type declaration struct {
	plan.Object
	manifest string
}

func declarations(p *plan.Plan) []declaration { return objectsOf(p, false) }

// removals are the objects of the built-in add-ons that are turned off.
func removals(p *plan.Plan) []declaration { return objectsOf(p, true) }

func objectsOf(p *plan.Plan, removes bool) []declaration {
	var all []declaration
	at := map[objects.Identity]int{}
	for _, manifest := range p.Manifests {
		if manifest.Removes != removes {
			continue
		}
		read, _ := plan.ReadObjects(manifest.Content) // an earlier release may have let a bad one through
		for _, o := range read {
			if i, again := at[objects.IdentityOf(o)]; again {
				all[i] = declaration{o, manifest.Name}
			} else {
				at[objects.IdentityOf(o)], all = len(all), append(all, declaration{o, manifest.Name})
			}
		}
	}
	return all
}

// tryManifests has an API server judge the objects that change, without storing them. It refuses only what
// the rollout itself cannot put right, and notes what it could not try.
func (o *Operator) tryManifests(ctx context.Context, c *cluster, nodes []NodeChange) (notes []string, refusal error) {
	i := slices.IndexFunc(nodes, func(n NodeChange) bool { return n.present != nil && n.next != nil && n.takesPart() })
	// Another release has other kinds and fields.
	if i < 0 || nodes[i].Was.APIServer.CompareMinor(nodes[i].Will.APIServer) != 0 {
		return nil, nil
	}
	before := map[objects.Identity][]byte{}
	for _, d := range declarations(nodes[i].present) {
		before[objects.IdentityOf(d.Object)] = d.Body
	}
	changed := slices.DeleteFunc(declarations(nodes[i].next), func(d declaration) bool { return bytes.Equal(before[objects.IdentityOf(d.Object)], d.Body) })
	if len(changed) == 0 {
		return nil, nil
	}
	planes := c.answers.Where(fleet.Answer.Serves)
	if len(planes) == 0 {
		return []string{"the manifests were not tried, since no API server is ready"}, nil
	}
	api, err := o.Fleet.Kubernetes(planes[0].Node)
	if err != nil {
		return nil, err
	}
	finder := objects.Finder{API: api.RESTClient()}
	// A flag, a gate or a policy of this rollout may let an object through, and one Service may free a port for another.
	rulesChange := slices.Contains(nodes[i].Restart, plan.APIServerUnit) ||
		slices.ContainsFunc(changed, func(d declaration) bool { return d.GroupVersionKind().Group == "admissionregistration.k8s.io" })
	var rejections []error
	for _, d := range changed {
		place, err := finder.Find(ctx, d.Object)
		if err == nil {
			err = place.Apply(d.Body, true).Param("dryRun", metav1.DryRunAll).Do(ctx).Error()
		}
		if err == nil || comesWith(changed, d, err) {
			continue
		}
		text := fmt.Sprintf("%s %s in %s: %s", d.Kind, d.Metadata.Name, d.manifest, nodeapi.OneLine(reason(d, err)))
		if (apierrors.IsInvalid(err) || apierrors.IsNotFound(err)) && !rulesChange && !strings.Contains(text, "already allocated") {
			rejections = append(rejections, errors.New("the API server rejects "+text))
		} else if len(notes) < maxRejections {
			notes = append(notes, "unless this rollout changes it, the nodes cannot apply "+text)
		}
		if len(rejections) == maxRejections {
			break
		}
	}
	return notes, errors.Join(rejections...)
}

// comesWith reports whether the change brings what the API server misses: the object's namespace, or its kind.
func comesWith(changed []declaration, d declaration, err error) bool {
	return slices.ContainsFunc(changed, func(other declaration) bool {
		_, group, _ := strings.Cut(other.Metadata.Name, ".")
		switch other.Kind {
		case "Namespace":
			return apierrors.IsNotFound(err) && other.Metadata.Name == d.Namespace()
		case "CustomResourceDefinition", "APIService":
			return group != "" && group == d.GroupVersionKind().Group
		}
		return false
	})
}

// reason leaves out what the API server quotes of a Secret, or of a structure such as a pod with its secrets.
func reason(d declaration, err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil || len(status.ErrStatus.Details.Causes) == 0 {
		return objects.WithoutValues(d.Object, err).Error()
	}
	cause := status.ErrStatus.Details.Causes[0]
	if strings.HasSuffix(cause.Message, "field is immutable") {
		return cause.Field + " cannot change; give the object a new name, or delete it first"
	}
	if d.Kind == "Secret" || strings.Contains(cause.Message, "{") {
		return cause.Field + " is not valid"
	}
	return cause.Field + ": " + cause.Message
}
