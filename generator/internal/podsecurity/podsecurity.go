// Package podsecurity says which pods the cluster's Pod Security level rejects, by Kubernetes' own checks.
package podsecurity

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Exempt is the namespace in which any pod may run.
const Exempt = metav1.NamespaceSystem

// Label sets a namespace's own level.
const Label = api.EnforceLevelLabel

var evaluator = sync.OnceValue(func() policy.Evaluator {
	e, _ := policy.NewEvaluator(policy.DefaultChecks()) // only checks of one's own can be wrong
	return e
})

// Rejection returns why a pod could not be made in a namespace, or nothing.
func Rejection(level plan.PodSecurity, namespace metav1.ObjectMeta, pod corev1.PodTemplateSpec) string {
	if namespace.Name == Exempt {
		return ""
	}
	latest := func(level api.Level) api.LevelVersion {
		return api.LevelVersion{Level: level, Version: api.LatestVersion()}
	}
	lax := latest(api.LevelPrivileged)
	// Like the API server, this takes a label that is wrong for the strictest level.
	rules, _ := api.PolicyToEvaluate(namespace.Labels, api.Policy{Enforce: latest(api.Level(level)), Audit: lax, Warn: lax})
	result := policy.AggregateCheckResults(evaluator().EvaluatePod(rules.Enforce, &pod.ObjectMeta, &pod.Spec))
	return result.ForbiddenReason()
}

// object is as much of any kind as leads to its pod.
type object struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		corev1.PodSpec
		Template    corev1.PodTemplateSpec `json:"template"`
		JobTemplate struct {
			Spec struct {
				Template corev1.PodTemplateSpec `json:"template"`
			} `json:"spec"`
		} `json:"jobTemplate"`
	} `json:"spec"`
}

func decode(declared plan.Object) (o object) {
	_ = json.Unmarshal(declared.Body, &o) // a field of another kind's shape is skipped, and the API server reports the rest
	return o
}

func (o object) pod() (corev1.PodTemplateSpec, bool) {
	switch kind := o.GroupVersionKind().GroupKind().String(); kind {
	case "Pod":
		return corev1.PodTemplateSpec{ObjectMeta: o.Metadata, Spec: o.Spec.PodSpec}, true
	case "CronJob.batch":
		return o.Spec.JobTemplate.Spec.Template, true
	default:
		return o.Spec.Template, slices.Contains([]string{"ReplicationController", "Deployment.apps", "DaemonSet.apps", "ReplicaSet.apps", "StatefulSet.apps", "Job.batch"}, kind)
	}
}

// Check finds the objects in the manifests whose pods would be rejected.
func Check(level plan.PodSecurity, manifests []spec.Manifest) (found spec.Findings) {
	if !level.StricterThan(plan.Privileged) {
		return nil
	}
	labels := map[string]map[string]string{}
	for _, m := range manifests {
		for _, o := range m.Objects {
			if o.Kind == "Namespace" {
				labels[o.Metadata.Name] = o.Metadata.Labels
			}
		}
	}
	for _, m := range manifests {
		for _, o := range m.Objects {
			pod, makesPods := decode(o).pod()
			if !makesPods {
				continue
			}
			if why := Rejection(level, metav1.ObjectMeta{Name: o.Namespace(), Labels: labels[o.Namespace()]}, pod); why != "" {
				found.Error(m.At(o.Line), fmt.Sprintf("Pod Security would reject the pods of the %s %s, for %s", o.Kind, o.Metadata.Name, why),
					fmt.Sprintf("declare the Namespace %s in a manifest with the label %s: privileged, or lower kubernetes.podSecurity", o.Namespace(), Label))
			}
		}
	}
	found.Sort()
	return found
}
