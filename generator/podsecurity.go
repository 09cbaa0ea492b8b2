package generator

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/generator/internal/podsecurity"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// PodSecurityLabel sets a namespace's own level.
const PodSecurityLabel = podsecurity.Label

// RejectsPod reports whether a level would keep a pod out of its namespace.
func RejectsPod(level plan.PodSecurity, namespace metav1.ObjectMeta, pod *corev1.Pod) bool {
	return podsecurity.Rejection(level, namespace, corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}) != ""
}

// NamespaceLevels returns the Pod Security level that the manifests give each namespace that they label.
func (c *Cluster) NamespaceLevels() map[string]string {
	levels := map[string]string{}
	for _, m := range c.file.Cluster.Manifests {
		for _, o := range m.Objects {
			if level := o.Metadata.Labels[PodSecurityLabel]; level != "" && o.Kind == "Namespace" {
				levels[o.Metadata.Name] = level
			}
		}
	}
	return levels
}
