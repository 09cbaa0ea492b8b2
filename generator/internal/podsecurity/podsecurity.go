// Package podsecurity says which pods the cluster's Pod Security level rejects, by Kubernetes' own checks.
package podsecurity

import (
	"cmp"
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

func decode(v *spec.Value) (o object) {
	text, _ := json.Marshal(v.Plain()) // the API server reports what is malformed,
	_ = json.Unmarshal(text, &o)       // and a field of another kind's shape is skipped
	return o
}

func (o object) pod() (corev1.PodTemplateSpec, bool) {
	switch kind := o.GroupVersionKind().GroupKind().String(); {
	case kind == "Pod":
		return corev1.PodTemplateSpec{ObjectMeta: o.Metadata, Spec: o.Spec.PodSpec}, true
	case kind == "CronJob.batch":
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
	workloads := map[spec.Pos]object{}
	for _, m := range manifests {
		for _, v := range m.Objects {
			if o := decode(v); o.Kind == "Namespace" {
				labels[o.Metadata.Name] = o.Metadata.Labels
			} else if _, makesPods := o.pod(); makesPods {
				workloads[v.Pos] = o
			}
		}
	}
	for pos, o := range workloads {
		pod, _ := o.pod()
		namespace := cmp.Or(o.Metadata.Namespace, metav1.NamespaceDefault)
		if why := Rejection(level, metav1.ObjectMeta{Name: namespace, Labels: labels[namespace]}, pod); why != "" {
			found.Error(pos, fmt.Sprintf("Pod Security would reject the pods of the %s %s, for %s", o.Kind, o.Metadata.Name, why),
				fmt.Sprintf("declare the Namespace %s in a manifest with the label %s: privileged, or lower kubernetes.podSecurity", namespace, Label))
		}
	}
	found.Sort()
	return found
}
