package fleettest

import (
	"encoding/json"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Kubernetes is as much of an API server as a drain needs, with at most one Node.
type Kubernetes struct {
	Node       *corev1.Node
	Pods       []corev1.Pod
	Namespaces []corev1.Namespace
	Volumes    []corev1.PersistentVolume
	Policies   []networkingv1.NetworkPolicy
	// Budgets maps a pod's name to the disruption budget that forbids its eviction.
	Budgets map[string]string
	// Stuck leaves evicted pods stopped but not deleted.
	Stuck bool
	// Down fails every request.
	Down bool

	cluster *Cluster
}

// AddNode registers a Node whose Ready condition has some status.
func (k *Kubernetes) AddNode(name string, ready corev1.ConditionStatus) {
	k.Node = &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{}, Labels: map[string]string{corev1.LabelHostname: name}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	}
}

// AddPod puts a pod on the Node. An empty kind of controller makes a bare pod.
func (k *Kubernetes) AddPod(name, controller string) *corev1.Pod {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name)}}
	if controller != "" {
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: controller, Controller: new(true)}}
	}
	k.Pods = append(k.Pods, pod)
	return &k.Pods[len(k.Pods)-1]
}

// AddVolume adds a local volume, which a claim of its name has.
func (k *Kubernetes) AddVolume(name, node, path string) *corev1.PersistentVolume {
	onNode := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	k.Volumes = append(k.Volumes, corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: path}},
		ClaimRef:               &corev1.ObjectReference{Namespace: "shop", Name: name},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{onNode}}},
		}},
	}})
	return &k.Volumes[len(k.Volumes)-1]
}

func (k *Kubernetes) record(call string) { k.cluster.Calls = append(k.cluster.Calls, call) }

func (k *Kubernetes) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/namespaces/default", func(w http.ResponseWriter, _ *http.Request) { reply(w, corev1.Namespace{}) })
	mux.HandleFunc("GET /api/v1/pods", func(w http.ResponseWriter, _ *http.Request) { reply(w, corev1.PodList{Items: k.Pods}) })
	mux.HandleFunc("GET /api/v1/persistentvolumes", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, corev1.PersistentVolumeList{Items: k.Volumes})
	})
	mux.HandleFunc("GET /api/v1/namespaces", func(w http.ResponseWriter, _ *http.Request) { reply(w, corev1.NamespaceList{Items: k.Namespaces}) })
	mux.HandleFunc("GET /apis/networking.k8s.io/v1/networkpolicies", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, networkingv1.NetworkPolicyList{Items: k.Policies})
	})
	mux.HandleFunc("/api/v1/nodes/{name}", k.node)
	mux.HandleFunc("POST /api/v1/namespaces/shop/pods/{name}/eviction", k.evict)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case k.Down:
			fail(w, apierrors.NewServiceUnavailable("etcd is not there"))
		case !slices.Contains(r.TLS.PeerCertificates[0].Subject.Organization, "system:masters"):
			fail(w, apierrors.NewUnauthorized("not an administrator"))
		default:
			mux.ServeHTTP(w, r)
		}
	})
}

func (k *Kubernetes) node(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	if k.Node == nil || k.Node.Name != name {
		fail(w, apierrors.NewNotFound(corev1.Resource("nodes"), name))
		return
	}
	node := k.Node
	switch r.Method {
	case http.MethodDelete:
		k.record("delete " + name)
		k.Node = nil
	case http.MethodPatch:
		// Decoding over the old object merges, but leaves an empty value where a null deletes.
		if err := json.NewDecoder(r.Body).Decode(node); err != nil {
			fail(w, apierrors.NewBadRequest(err.Error()))
			return
		}
		k.record(map[bool]string{true: "cordon ", false: "uncordon "}[node.Spec.Unschedulable] + name)
	}
	reply(w, node)
}

func (k *Kubernetes) evict(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	if budget := k.Budgets[name]; budget != "" {
		refusal := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", 10)
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
			Type: policyv1.DisruptionBudgetCause, Message: "The disruption budget " + budget + " needs 1 healthy pods and has 1 currently",
		}}
		w.Header().Set("Retry-After", "10")
		fail(w, refusal)
		return
	}
	k.record("evict " + name)
	i := slices.IndexFunc(k.Pods, func(p corev1.Pod) bool { return p.Name == name })
	if k.Stuck {
		k.Pods[i].DeletionTimestamp, k.Pods[i].Status.Phase = new(metav1.Now()), corev1.PodFailed
	} else {
		k.Pods = slices.Delete(k.Pods, i, i+1)
	}
	reply(w, metav1.Status{Status: metav1.StatusSuccess})
}

func fail(w http.ResponseWriter, err *apierrors.StatusError) {
	err.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	w.WriteHeader(int(err.ErrStatus.Code))
	reply(w, err.ErrStatus)
}

func reply[T any](w http.ResponseWriter, object T) {
	_ = json.NewEncoder(w).Encode(object) // a client that has gone has failed its own test
}
