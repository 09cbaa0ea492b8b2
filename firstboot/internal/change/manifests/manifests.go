// Package manifests applies a plan's Kubernetes objects on the server's side. It never prunes.
package manifests

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// seedLifetime is that of the certificate which applies the manifests. It needs all rights, since
// it is the one that grants them, so it is short and never written to disk.
const seedLifetime = 10 * time.Minute

// Applier applies manifests to one cluster.
type Applier struct {
	Server    string
	CA        *pki.Authority
	Records   *store.Records
	Manifests []plan.Manifest
	// Trial is true if the manifests are the operator's latest, so that content which was put back is
	// applied again. A node that merely starts may be behind the others.
	Trial bool

	// done holds the hashes of the manifests and objects that this Applier is finished with.
	done map[string]bool
}

func hash(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// Apply tries each object that is still to do, and returns the first failure. It goes on after one,
// so that an object may come before the CRD, namespace or webhook that it needs.
func (a *Applier) Apply(ctx context.Context) error {
	if a.done == nil {
		a.done = map[string]bool{}
	}
	var s *session
	var first error
	for _, manifest := range a.Manifests {
		id := hash([]byte(manifest.Content))
		if a.done[id] {
			continue
		}
		due, err := a.Records.BeginManifest(ctx, id, manifest.Name, a.Trial)
		if err != nil {
			return err
		}
		if due || manifest.Essential {
			if s == nil {
				if s, err = a.newSession(); err != nil {
					return err
				}
				defer s.api.Close()
			}
			if err := a.applyManifest(ctx, s, id, manifest); err != nil {
				first = cmp.Or(first, steps.Wait("the manifest "+manifest.Name+" to apply", err, "it keeps trying"))
				continue
			}
		}
		a.done[id] = true
	}
	return first
}

func (a *Applier) applyManifest(ctx context.Context, s *session, id string, manifest plan.Manifest) error {
	objects, err := split(manifest.Content)
	if err != nil {
		return err
	}
	var first error
	for _, o := range objects {
		key := id + hash(o.body)
		if a.done[key] {
			continue
		}
		err := s.apply(ctx, o, manifest.Essential)
		if a.done[key] = err == nil; err != nil {
			first = cmp.Or(first, fmt.Errorf("%s %s: %w", o.Kind, o.Metadata.Name, o.withoutValues(err)))
		}
	}
	if first != nil {
		return first
	}
	return a.Records.MarkApplied(ctx, id, manifest.Name)
}

type object struct {
	metav1.TypeMeta
	Metadata struct{ Name, Namespace string }
	body     json.RawMessage
}

// withoutValues keeps a Secret's content out of the status and the console. The API server quotes a
// value of the wrong type, such as a password of digits.
func (o object) withoutValues(err error) error {
	if cause, _, quotes := strings.Cut(err.Error(), ", got "); quotes && o.Kind == "Secret" {
		return errors.New(cause)
	}
	return err
}

// split returns the objects of a stream of documents, with lists opened.
func split(content string) ([]object, error) {
	var objects []object
	for documents := yaml.NewYAMLOrJSONDecoder(strings.NewReader(content), 4096); ; {
		var document json.RawMessage
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if len(document) == 0 || string(document) == "null" {
			continue
		}
		var list struct {
			Kind  string
			Items []json.RawMessage
		}
		if json.Unmarshal(document, &list) != nil || !strings.HasSuffix(list.Kind, "List") || list.Items == nil {
			list.Items = []json.RawMessage{document}
		}
		for _, item := range list.Items {
			o := object{body: item}
			if err := json.Unmarshal(item, &o); err != nil || o.APIVersion == "" || o.Kind == "" || o.Metadata.Name == "" {
				return nil, fmt.Errorf("object %d lacks apiVersion, kind or metadata.name", len(objects)+1)
			}
			objects = append(objects, o)
		}
	}
}

// session is one pass, with its own certificate and its own copy of discovery.
type session struct {
	api       *kube.Client
	resources map[string][]metav1.APIResource
}

func (a *Applier) newSession() (*session, error) {
	pair, err := a.CA.Issue(pki.Subject{CommonName: "rekindle:seed", Organizations: []string{"system:masters"}, Client: true}, time.Now(), seedLifetime)
	if err != nil {
		return nil, err
	}
	api, err := kube.FromPEM(a.Server, pair.PEM())
	return &session{api: api, resources: map[string][]metav1.APIResource{}}, err
}

// apply does not write an essential object that is intact. Those are applied at every start, when a
// webhook's pods may be down, and even a write that changes nothing must pass the webhooks.
func (s *session) apply(ctx context.Context, o object, essential bool) error {
	ctx, cancel := context.WithTimeout(ctx, kube.CallTimeout)
	defer cancel()
	base := "/api/" + o.APIVersion
	if strings.Contains(o.APIVersion, "/") {
		base = "/apis/" + o.APIVersion
	}
	if s.resources[base] == nil {
		text, err := s.api.REST.Get().AbsPath(base).DoRaw(ctx)
		var list metav1.APIResourceList
		if err == nil {
			err = json.Unmarshal(text, &list)
		}
		if err != nil {
			return fmt.Errorf("looking up %s: %w", o.APIVersion, err)
		}
		s.resources[base] = list.APIResources
	}
	for _, resource := range s.resources[base] {
		if resource.Kind == o.Kind && !strings.Contains(resource.Name, "/") {
			at := func(r *rest.Request) *rest.Request {
				return r.AbsPath(base).NamespaceIfScoped(cmp.Or(o.Metadata.Namespace, metav1.NamespaceDefault), resource.Namespaced).
					Resource(resource.Name).Name(o.Metadata.Name)
			}
			if essential {
				if stored, err := at(s.api.REST.Get()).DoRaw(ctx); err == nil && covers(stored, o.body) {
					return nil
				}
			}
			return at(s.api.REST.Patch(types.ApplyPatchType)).Param("fieldManager", "rekindle").Param("force", "true").
				Body([]byte(o.body)).Do(ctx).Error()
		}
	}
	return fmt.Errorf("the cluster has no such kind in %s", o.APIVersion)
}
