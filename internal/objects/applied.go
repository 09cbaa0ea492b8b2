package objects

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	// Label is on every object that was applied.
	Label = plan.Annotation + "manifest"
	// Annotation holds the hash of the declaration that an object was last given. While that stays the same
	// the object is left alone, whatever else changes in its file.
	Annotation = plan.Annotation + "applied"
	// RemovedPolicy names the admission policy against removed nodes, and its binding. No plan declares them.
	RemovedPolicy = "rekindle-removed"
)

// Applied lists the objects of every kind that were applied from a manifest. With an error it returns those
// that it has found.
func Applied(ctx context.Context, api rest.Interface) (found []Identity, err error) {
	var mu sync.Mutex
	var calls errgroup.Group
	calls.SetLimit(8)
	for _, root := range []string{"/api", "/apis"} {
		groups, err := get[discoveryv2.APIGroupDiscoveryList](ctx, api.Get().AbsPath(root), "g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList")
		if err != nil {
			return nil, errors.Join(err, calls.Wait())
		}
		for _, group := range groups.Items {
			seen := map[string]bool{}
			for _, version := range group.Versions {
				for _, resource := range version.Resources {
					if seen[resource.Resource] || resource.ResponseKind == nil || !slices.Contains(resource.Verbs, "list") || !slices.Contains(resource.Verbs, "patch") {
						continue
					}
					seen[resource.Resource] = true
					calls.Go(func() error {
						request := api.Get().AbsPath(root, group.Name, version.Version, resource.Resource).Param("labelSelector", Label)
						list, err := get[metav1.PartialObjectMetadataList](ctx, request, "g=meta.k8s.io;v=v1;as=PartialObjectMetadataList")
						mu.Lock()
						defer mu.Unlock()
						for _, item := range list.Items {
							// Controllers copy labels, as from a Service to its endpoints.
							if item.Annotations[Annotation] != "" && len(item.OwnerReferences) == 0 {
								found = append(found, Identity{group.Name, resource.ResponseKind.Kind, item.Namespace, item.Name})
							}
						}
						return err
					})
				}
			}
		}
	}
	err = calls.Wait()
	return found, err
}

func get[T any](ctx context.Context, request *rest.Request, as string) (answer T, err error) {
	text, err := request.SetHeader("Accept", "application/json;"+as).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(text, &answer)
	}
	if err != nil {
		return answer, fmt.Errorf("reading %s: %w", request.URL().Path, err)
	}
	return answer, nil
}
