package rotate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/pager"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/operate/snapshot"
	"github.com/rekindle-k8s/rekindle/pki"
)

// This file deals with what the cluster has stored under the old keys.

const (
	// tokenRead is how long Kubernetes' client libraries go on with a token before they read its file again.
	tokenRead = 70 * time.Second
	// secretMounted is how long a kubelet may take to bring a changed Secret to a pod.
	secretMounted = 90 * time.Second
	// purgeWithin is how long a member may wait for the others to be well.
	purgeWithin = 30 * time.Second
)

// reissue ends the phase of use. By now the nodes have replaced their own certificates and tokens.
func (o *Operator) reissue(ctx context.Context, r *Report, passed fleet.Answers) error {
	api, err := o.kubernetes(passed)
	if err != nil {
		return err
	}
	var usable time.Time
	if r.has(pki.ServiceAccountKind) {
		wait, err := o.renewTokens(ctx, r, api)
		if err != nil {
			return err
		}
		usable = time.Now().Add(wait)
	}
	if r.has(pki.EncryptionKind) {
		if err := o.rewriteSecrets(ctx, r, api, passed); err != nil {
			return err
		}
	}
	if left := time.Until(usable); left > 0 {
		o.say("waiting %s, until programs in pods have read their new tokens", left.Round(time.Second))
		fleet.Pause(ctx, left)
	}
	return context.Cause(ctx)
}

func (o *Operator) kubernetes(passed fleet.Answers) (typed.CoreV1Interface, error) {
	serving := passed.Where(fleet.Answer.Serves)
	if len(serving) == 0 {
		return nil, errors.New("no control plane with the new keys has a ready API server")
	}
	return o.Fleet.Kubernetes(serving[0].Node)
}

// each lists in pages, since a cluster may have more objects than fit in one answer.
func each[Item, List runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), fields string, do func(Item) error) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageSize, pages.PageBufferSize = 100, 1
	return pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: fields}, func(item runtime.Object) error { return do(item.(Item)) })
}

// renewTokens empties the long-lived tokens in Secrets, which the controller manager then issues again.
// It returns how long pods need until they use their new ones.
func (o *Operator) renewTokens(ctx context.Context, r *Report, api typed.CoreV1Interface) (wait time.Duration, err error) {
	keyID, err := o.Workspace.Secrets.TokenKeyID()
	if err != nil {
		return 0, err
	}
	ctx, cancel := fleet.Within(ctx, o.Timeout)
	defer cancel()
	for wait = tokenRead; ; fleet.Pause(ctx, time.Second) {
		awaited := ""
		err := each(ctx, api.Secrets("").List, "type="+string(corev1.SecretTypeServiceAccountToken), func(s *corev1.Secret) error {
			name := s.Namespace + "/" + s.Name
			token, issued := pki.ParseToken(s.Data[corev1.ServiceAccountTokenKey])
			if wait = tokenRead + secretMounted; !issued && slices.Contains(r.Tokens, name) {
				awaited = name
			}
			if !issued || token.KeyID == keyID {
				return nil
			}
			if awaited = name; !slices.Contains(r.Tokens, name) {
				r.Tokens = append(r.Tokens, name)
			}
			return patchSecret(ctx, api, s.ObjectMeta, `{"data": {"token": null}}`)
		})
		switch {
		case fleet.Ended(ctx):
			return 0, fmt.Errorf("%w; the controller manager has yet to put a new token in each Secret of the type %s", context.Cause(ctx), corev1.SecretTypeServiceAccountToken)
		case err != nil || awaited == "":
			return wait, err
		}
	}
}

func patchSecret(ctx context.Context, api typed.CoreV1Interface, secret metav1.ObjectMeta, patch string) error {
	_, err := api.Secrets(secret.Namespace).Patch(ctx, secret.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("writing the Secret %s/%s again: %w", secret.Namespace, secret.Name, err)
	}
	return nil
}

// rewriteSecrets relies on the API server, which stores even an unchanged Secret again if its key is not the first.
// etcd has the last word on whether that has worked.
func (o *Operator) rewriteSecrets(ctx context.Context, r *Report, api typed.CoreV1Interface, passed fleet.Answers) error {
	o.say("storing every Secret under the new key")
	// All names come first, since a list that is read slowly outlasts the revision that it began at.
	var secrets []metav1.ObjectMeta
	if err := each(ctx, metadataOf(api, "secrets"), "", func(s *metav1.PartialObjectMetadata) error {
		secrets = append(secrets, metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name})
		return nil
	}); err != nil {
		return fmt.Errorf("listing the Secrets: %w", err)
	}
	for _, secret := range secrets {
		if err := patchSecret(ctx, api, secret, "{}"); err != nil {
			return err
		}
	}
	r.Rewritten = len(secrets)
	voters := passed.Voters()
	if len(voters) == 0 {
		return errors.New("no etcd node has quorum")
	}
	call, cancel := fleet.Within(ctx, o.Timeout)
	defer cancel()
	counts, err := o.Fleet.Client(voters[0].Node).SecretKeys(call)
	if err != nil {
		return fmt.Errorf("counting the Secrets by their keys on %w", fleet.Explain(voters[0].Node, err))
	}
	keys, _ := o.Workspace.Secrets.NamedEncryptionKeys()
	for _, old := range keys[1:] {
		if counts[old.Name] > 0 {
			return fmt.Errorf("etcd still holds %d Secrets under the old key, so that stays; check that no API server runs on a machine that has left the cluster file", counts[old.Name])
		}
	}
	return nil
}

func metadataOf(api typed.CoreV1Interface, resource string) func(context.Context, metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	return func(ctx context.Context, options metav1.ListOptions) (list *metav1.PartialObjectMetadataList, err error) {
		body, err := api.RESTClient().Get().Resource(resource).SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion).
			SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1").DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(body, &list)
		}
		return list, err
	}
}

// finish ends the last phase.
func (o *Operator) finish(ctx context.Context, r *Report, passed fleet.Answers) error {
	if r.has(pki.CAKind) {
		api, err := o.kubernetes(passed)
		if err != nil {
			return err
		}
		// The API servers make it again, with only the CAs that they have now.
		err = api.ConfigMaps(metav1.NamespaceSystem).Delete(ctx, snapshot.ClientCAs, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("taking the old CAs from the extension API servers: %w", err)
		}
		if r.OldPods, err = podsBefore(ctx, api, o.Workspace.Secrets.Rotation.Used); err != nil {
			return fmt.Errorf("listing the pods: %w", err)
		}
	}
	if r.has(pki.EncryptionKind) || r.has(pki.RootKind) {
		for _, voter := range passed.Voters() {
			if err := o.purge(ctx, voter.Node); ctx.Err() != nil {
				return context.Cause(ctx)
			} else if err != nil {
				r.Notes = append(r.Notes, fmt.Sprintf("until etcd has overwritten them, snapshots from %s hold earlier revisions that the old keys open: %v", voter, err))
			}
		}
	}
	if r.has(pki.RootKind) {
		for _, n := range o.Workspace.Cluster.Nodes() {
			r.Configs = append(r.Configs, n.Name)
		}
		for _, pool := range o.Workspace.Cluster.Pools() {
			r.Templates = append(r.Templates, pool.Name)
		}
	}
	return nil
}

func (o *Operator) purge(ctx context.Context, node fleet.Node) error {
	o.say("dropping what the old keys open from the database of %s", node)
	for began := time.Now(); ; {
		err := o.Fleet.Client(node).Purge(ctx)
		if !nodeapi.IsCode(err, nodeapi.CodeNotYet) || time.Since(began) > purgeWithin || !fleet.Pause(ctx, time.Second) {
			return err
		}
	}
}

// podsBefore returns the pods that can call the API, and have a container that has run since before a time.
func podsBefore(ctx context.Context, api typed.CoreV1Interface, then time.Time) (names []string, err error) {
	hasToken := func(v corev1.Volume) bool {
		return v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool { return s.ServiceAccountToken != nil })
	}
	older := func(c corev1.ContainerStatus) bool {
		return c.State.Running != nil && c.State.Running.StartedAt.Time.Before(then)
	}
	err = each(ctx, api.Pods("").List, "status.phase=Running", func(pod *corev1.Pod) error {
		if slices.ContainsFunc(pod.Spec.Volumes, hasToken) && slices.ContainsFunc(pod.Status.ContainerStatuses, older) {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
		return nil
	})
	return names, err
}
