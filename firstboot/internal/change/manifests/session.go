package manifests

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/internal/objects"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// seedLifetime is that of the certificate which applies the manifests. It needs all rights, since
// it is the one that grants them, so it is short and never written to disk.
const seedLifetime = 10 * time.Minute

// session is one pass, with its own certificate and its own copy of discovery.
type session struct {
	api         *kube.Client
	finder      objects.Finder
	mayRollBack func() bool
}

func (a *Applier) newSession() (*session, error) {
	pair, err := a.CA.Issue(pki.Subject{CommonName: "rekindle:seed", Organizations: []string{"system:masters"}, Client: true}, time.Now(), seedLifetime)
	if err != nil {
		return nil, err
	}
	api, err := kube.FromPEM(a.Server, pair.PEM())
	if err != nil {
		return nil, err
	}
	return &session{api: api, finder: objects.Finder{API: api.REST}, mayRollBack: a.MayRollBack}, nil
}

// apply does not write an essential object that is intact. Those are applied at every start, when a
// webhook's pods may be down, and even a write that changes nothing must pass the webhooks.
func (s *session) apply(ctx context.Context, o object, of plan.Manifest) error {
	ctx, cancel := context.WithTimeout(ctx, kube.CallTimeout)
	defer cancel()
	place, err := s.finder.Find(ctx, o.Object)
	if err != nil {
		return err
	}
	stored, err := place.Get().DoRaw(ctx)
	if of.Removes {
		if err == nil && objects.IsOurs(stored) {
			if s.mayRollBack() {
				return errors.New("it is deleted once the plan has passed its trial")
			}
			err = place.Delete().Do(ctx).Error()
		}
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	}
	if err == nil && (of.Essential && covers(stored, o.Body) || !of.Essential && o.appliedTo(stored)) {
		return nil
	} else if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	return o.put(of.Yields, func(body []byte, force bool) error { return place.Apply(body, force).Do(ctx).Error() })
}

// put takes over every field that somebody else has set, but for those that it yields.
func (o object) put(yields []string, patch func(body []byte, force bool) error) error {
	body, err := o.marked()
	if err == nil {
		err = patch(body, len(yields) == 0)
	}
	refusal, refused := errors.AsType[*apierrors.StatusError](err)
	if len(yields) == 0 || !refused || !apierrors.IsConflict(err) || refusal.ErrStatus.Details == nil {
		return err
	}
	var theirs []string
	for _, cause := range refusal.ErrStatus.Details.Causes {
		if slices.Contains(yields, cause.Field) {
			theirs = append(theirs, cause.Field)
		}
	}
	if body, err = o.marked(theirs...); err != nil {
		return err
	}
	return patch(body, true)
}
