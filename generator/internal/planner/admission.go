package planner

import (
	"slices"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/generator/internal/podsecurity"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	admissionFlag = "admission-control-config-file"
	admissionPath = "/etc/rekindle/admission.yaml"
)

// ownAdmission returns the argument with which the user has taken Pod Security over, if there is one.
func ownAdmission(c *spec.Cluster) (spec.Arg, bool) {
	for _, arg := range c.Kubernetes.APIServer {
		name := flagName(arg)
		if name == admissionFlag && arg.Value != admissionPath || name == "disable-admission-plugins" && slices.Contains(splitList(arg.Value), "PodSecurity") {
			return arg, true
		}
	}
	return spec.Arg{}, false
}

// podSecurity returns the level that Rekindle's own settings enforce.
func podSecurity(c *spec.Cluster) plan.PodSecurity {
	if _, taken := ownAdmission(c); taken {
		return plan.Privileged
	}
	return c.Kubernetes.PodSecurity
}

func checkPodSecurity(c *spec.Cluster) spec.Findings {
	found := podsecurity.Check(podSecurity(c), c.Manifests)
	if arg, taken := ownAdmission(c); taken && c.Kubernetes.PodSecurity != plan.Privileged {
		found.Warn(arg.Pos, "with this argument kubernetes.podSecurity has no effect, and whoever may make a pod may be able to read a node's keys",
			"enforce a level yourself, and set kubernetes.podSecurity to privileged")
	}
	return found
}

func (n node) admissionConfig() document.Map {
	level := string(n.cluster.Kubernetes.PodSecurity)
	return document.Map{
		"apiVersion": "apiserver.config.k8s.io/v1",
		"kind":       "AdmissionConfiguration",
		"plugins": []any{document.Map{"name": "PodSecurity", "configuration": document.Map{
			"apiVersion": "pod-security.admission.config.k8s.io/v1",
			"kind":       "PodSecurityConfiguration",
			"defaults":   document.Map{"enforce": level},
			"exemptions": document.Map{"namespaces": []any{podsecurity.Exempt}},
		}}},
	}
}
