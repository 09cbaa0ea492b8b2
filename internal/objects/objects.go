// Package objects finds where an API server keeps a manifest's objects, for the nodes that apply them and
// for the operator, who tries them first.
package objects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Identity is what two declarations of one object have in common.
type Identity struct{ Group, Kind, Namespace, Name string }

// String returns the kind and the name, after the namespace if there is one.
func (id Identity) String() string { return id.Kind + " " + path.Join(id.Namespace, id.Name) }

// IdentityOf returns an object's.
func IdentityOf(o plan.Object) Identity {
	return Identity{o.GroupVersionKind().Group, o.Kind, o.Namespace(), o.Metadata.Name}
}

// Finder asks for the kinds of each API version once.
type Finder struct {
	API rest.Interface

	resources map[string][]metav1.APIResource
}

// Place is an object's on one API server.
type Place struct {
	api      rest.Interface
	base     string
	resource metav1.APIResource
	object   plan.Object
}

// Find returns the place of an object, whether or not it exists.
func (f *Finder) Find(ctx context.Context, o plan.Object) (Place, error) {
	base := "/api/" + o.APIVersion
	if strings.Contains(o.APIVersion, "/") {
		base = "/apis/" + o.APIVersion
	}
	if _, asked := f.resources[base]; !asked {
		text, err := f.API.Get().AbsPath(base).DoRaw(ctx)
		var list metav1.APIResourceList
		if err == nil {
			err = json.Unmarshal(text, &list)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return Place{}, fmt.Errorf("looking up %s: %w", o.APIVersion, err)
		}
		if f.resources == nil {
			f.resources = map[string][]metav1.APIResource{}
		}
		f.resources[base] = list.APIResources
	}
	for _, resource := range f.resources[base] {
		if resource.Kind == o.Kind && !strings.Contains(resource.Name, "/") {
			return Place{f.API, base, resource, o}, nil
		}
	}
	return Place{}, fmt.Errorf("the cluster has no such kind in %s", o.APIVersion)
}

func (p Place) at(r *rest.Request) *rest.Request {
	return r.AbsPath(p.base).NamespaceIfScoped(p.object.Namespace(), p.resource.Namespaced).Resource(p.resource.Name).Name(p.object.Metadata.Name)
}

// Get returns the request that reads the object.
func (p Place) Get() *rest.Request { return p.at(p.api.Get()) }

// Delete returns the request that deletes it, and in time what it owns.
func (p Place) Delete() *rest.Request { return p.at(p.api.Delete()) }

const fieldManager = "rekindle"

// IsOurs reports whether Rekindle has applied a stored object, and not somebody else one of the same name.
func IsOurs(stored []byte) bool {
	var have metav1.PartialObjectMetadata
	return json.Unmarshal(stored, &have) == nil &&
		slices.ContainsFunc(have.ManagedFields, func(f metav1.ManagedFieldsEntry) bool { return f.Manager == fieldManager })
}

// Apply returns the request that applies a body on the server's side.
func (p Place) Apply(body []byte, force bool) *rest.Request {
	return p.at(p.api.Patch(types.ApplyPatchType)).Param("fieldManager", fieldManager).Param("force", strconv.FormatBool(force)).Body(body)
}

// WithoutValues keeps a Secret's content out of an error. The API server quotes a value of the wrong
// type, such as a password of digits.
func WithoutValues(o plan.Object, err error) error {
	if cause, _, quotes := strings.Cut(err.Error(), ", got "); quotes && o.Kind == "Secret" {
		return errors.New(cause)
	}
	return err
}
