package kube

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
)

var errNotSynced = errors.New("the first list has not come yet")

// Object is what a Mirror holds.
type Object interface {
	*corev1.Node | *CSR | *corev1.Pod | *Policy
	metav1.Object
}

// Mirror keeps a copy of all objects of a kind. It stands in for client-go's informer, which hides
// its errors and sits out up to half a minute after an API server is back.
type Mirror[T Object] struct {
	// Changed is raised after each change, also of Err.
	Changed live.Signal
	// Seen may be set before Run, and is told the name of each object that changes.
	Seen func(name string)

	client *Client
	list   func(context.Context, metav1.ListOptions) (runtime.Object, error)
	watch  func(context.Context, metav1.ListOptions) (watch.Interface, error)
	trim   func(T)
	// selector is empty for all objects.
	selector string

	mu      sync.Mutex
	objects map[string]T
	err     error
}

// MirrorNodes returns a mirror of the Nodes.
func (c *Client) MirrorNodes() *Mirror[*corev1.Node] {
	return &Mirror[*corev1.Node]{
		client: c, watch: c.Nodes.Watch, err: errNotSynced,
		list: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return c.Nodes.List(ctx, o) },
		trim: func(node *corev1.Node) {
			node.ManagedFields = nil
			node.Status = corev1.NodeStatus{
				Addresses: node.Status.Addresses,
				NodeInfo:  corev1.NodeSystemInfo{BootID: node.Status.NodeInfo.BootID},
				Conditions: slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
					return c.Type != corev1.NodeReady
				}),
			}
		},
	}
}

// ListNodes reads all Nodes once, as a mirror would hold them.
func (c *Client) ListNodes(ctx context.Context) ([]*corev1.Node, error) {
	nodes := c.MirrorNodes()
	_, err := nodes.relist(ctx)
	return nodes.All(), err
}

// Only narrows a mirror that does not run yet to one object, so that the API server sends no other.
func (m *Mirror[T]) Only(name string) {
	m.selector = fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
}

// MirrorCSRs returns a mirror of the CSRs.
func (c *Client) MirrorCSRs() *Mirror[*CSR] {
	return &Mirror[*CSR]{
		client: c, watch: c.CSRs.Watch, err: errNotSynced,
		list: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return c.CSRs.List(ctx, o) },
		trim: func(csr *CSR) { csr.ManagedFields = nil },
	}
}

// MirrorPods returns a mirror of one node's pods, with their labels and addresses.
func (c *Client) MirrorPods(node string) *Mirror[*corev1.Pod] {
	m := mirrorAll(c, c.REST, "pods", func(pod *corev1.Pod) {
		// To the kubelet and the runtime, a static pod has another UID than its mirror.
		uid := cmp.Or(types.UID(pod.Annotations[corev1.MirrorPodAnnotationKey]), pod.UID)
		*pod = corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: uid, Labels: pod.Labels},
			Status:     corev1.PodStatus{Phase: pod.Status.Phase, PodIPs: pod.Status.PodIPs},
		}
	})
	m.selector = fields.OneTermEqualSelector("spec.nodeName", node).String()
	return m
}

// MirrorPolicies returns a mirror of the NetworkPolicies, without their rules.
func (c *Client) MirrorPolicies() *Mirror[*Policy] {
	return mirrorAll(c, c.networking, "networkpolicies", func(policy *Policy) {
		policy.ManagedFields, policy.Annotations, policy.Spec.Ingress, policy.Spec.Egress = nil, nil, nil, nil
	})
}

// mirrorAll follows a resource in all namespaces.
func mirrorAll[T Object](c *Client, group rest.Interface, resource string, trim func(T)) *Mirror[T] {
	request := func(o metav1.ListOptions) *rest.Request {
		return group.Get().UseProtobufAsDefault().Resource(resource).VersionedParams(&o, runtime.NewParameterCodec(scheme))
	}
	return &Mirror[T]{
		client: c, trim: trim, err: errNotSynced,
		list: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return request(o).Do(ctx).Get()
		},
		watch: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			o.Watch = true
			return request(o).Watch(ctx)
		},
	}
}

// key is the name, after the namespace if there is one.
func key(object metav1.Object) string { return path.Join(object.GetNamespace(), object.GetName()) }

// Err is nil while the copy is kept up to date.
func (m *Mirror[T]) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

// Get returns an object, or nil. It must not be changed.
func (m *Mirror[T]) Get(name string) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.objects[name]
}

// All returns the objects in no order.
func (m *Mirror[T]) All() []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.objects))
}

// Run keeps the copy until ctx is done.
func (m *Mirror[T]) Run(ctx context.Context) {
	for failingSince := time.Now(); ; {
		err := m.follow(ctx)
		if err == nil {
			continue
		}
		if m.Err() == nil {
			failingSince = time.Now()
		}
		m.update(nil, func() { m.err = err })
		m.client.Close()
		if !live.Pause(ctx, live.Backoff(time.Since(failingSince), 2*time.Second), nil) {
			return
		}
	}
}

func (m *Mirror[T]) update(names []string, change func()) {
	m.mu.Lock()
	change()
	m.mu.Unlock()
	m.Changed.Raise()
	for _, name := range names {
		if m.Seen != nil {
			m.Seen(name)
		}
	}
}

// follow returns nil if all that it needs is a new list.
func (m *Mirror[T]) follow(ctx context.Context) error {
	version, err := m.relist(ctx)
	for resumed := false; err == nil; resumed = true {
		var events watch.Interface
		if events, err = m.watch(ctx, metav1.ListOptions{FieldSelector: m.selector, ResourceVersion: version, AllowWatchBookmarks: true}); err != nil {
			break
		}
		began := time.Now()
		version, err = m.drain(events, version)
		if resumed && apierrors.IsResourceExpired(err) {
			// No failure: the watch has moved to an API server that started after the last event.
			return nil
		}
		if err == nil && time.Since(began) < time.Second {
			// client-go turns a refused connection into a watch that ends at once.
			err = errors.New("the API server ended the watch")
		}
	}
	return err
}

func (m *Mirror[T]) relist(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 4*CallTimeout)
	defer cancel()
	list, err := m.list(ctx, metav1.ListOptions{FieldSelector: m.selector})
	if err != nil {
		return "", err
	}
	objects := map[string]T{}
	err = meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		if object, ok := item.(T); ok {
			m.trim(object)
			objects[key(object)] = object
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	m.update(slices.Collect(maps.Keys(objects)), func() { m.objects, m.err = objects, nil })
	return meta.NewAccessor().ResourceVersion(list)
}

func (m *Mirror[T]) drain(events watch.Interface, version string) (string, error) {
	defer events.Stop()
	for event := range events.ResultChan() {
		object, ok := event.Object.(T)
		if !ok {
			return "", apierrors.FromObject(event.Object)
		}
		version = object.GetResourceVersion()
		switch name := key(object); event.Type {
		case watch.Added, watch.Modified:
			m.trim(object)
			m.update([]string{name}, func() { m.objects[name] = object })
		case watch.Deleted:
			m.update([]string{name}, func() { delete(m.objects, name) })
		}
	}
	return version, nil
}
