package planner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// objects decodes a node's manifests into Kubernetes' own types, refusing unknown fields.
func (n node) objects() []runtime.Object {
	n.t.Helper()
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(appsv1.AddToScheme, corev1.AddToScheme, rbacv1.AddToScheme, admissionv1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		n.t.Fatal(err)
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	var objects []runtime.Object
	for _, m := range n.Plan.Manifests {
		if m.Removes {
			continue
		}
		for text := range strings.SplitSeq(m.Content, "\n---\n") {
			object, _, err := decoder.Decode([]byte(text), nil, nil)
			if err != nil {
				n.t.Fatalf("%s: %v\n%s", m.Name, err, text)
			}
			objects = append(objects, object)
		}
	}
	return objects
}

func TestWhoHasWhichRole(t *testing.T) {
	n := file{}.plan(t, "cp")
	var got []string
	for _, object := range n.objects() {
		switch o := object.(type) {
		case *rbacv1.ClusterRoleBinding:
			for _, subject := range o.Subjects {
				got = append(got, subject.Kind+" "+subject.Name+" is "+o.RoleRef.Name)
			}
		case *rbacv1.ClusterRole:
			if o.Name == "rekindle:enrol" {
				for _, rule := range o.Rules {
					got = append(got, fmt.Sprint("rekindle:enrol may ", rule.Verbs, rule.Resources))
				}
			}
		}
	}
	want := []string{
		"Group system:nodes is rekindle:node-policies",
		"rekindle:enrol may [create get watch] [certificatesigningrequests]",
		"Group rekindle:nodes is rekindle:enrol",
		"User rekindle:approver is rekindle:approver",
		"Group system:nodes is system:node-proxier",
		"User kube-apiserver-kubelet-client is system:kubelet-api-admin",
		"Group rekindle:admins is cluster-admin",
		"Group rekindle:readers is rekindle:reader",
		"Group rekindle:operators is rekindle:reader",
		"Group rekindle:viewers is rekindle:reader",
		"Group rekindle:operators is rekindle:operator",
		"Group rekindle:viewers is view",
		"ServiceAccount coredns is system:coredns",
		"ServiceAccount rekindle-network-policy is rekindle:enforcer",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s", strings.Join(got, "\n"))
	}
	wantNotIn(t, fmt.Sprint(n.Plan.Certificates), "system:masters")
	if m := n.Plan.Manifests; !m[0].Essential || !m[1].Essential || m[2].Essential || m[3].Essential {
		t.Error("the rights and guards of enrolment, and only those, must be essential")
	}
}

func TestCoreDNS(t *testing.T) {
	for _, several := range []bool{false, true} {
		f := file{top: "network: {services: 172.20.0.0/24, dnsDomain: k8s.internal}"}
		if several {
			f.moreNodes = "  - {name: cp2, roles: [control-plane], address: 192.0.2.13/24}"
		}
		var facts []string
		for _, object := range f.plan(t, "cp").objects() {
			switch o := object.(type) {
			case *corev1.Service:
				facts = append(facts, o.Name+" at "+o.Spec.ClusterIP)
			case *corev1.ConfigMap:
				facts = append(facts, o.Data["Corefile"])
			case *appsv1.Deployment:
				pod := o.Spec.Template.Spec
				facts = append(facts, pod.Containers[0].Image, fmt.Sprint("apart: ", pod.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil))
			}
		}
		wantIn(t, strings.Join(facts, "\n"), "kube-dns at 172.20.0.10", `kubernetes "k8s.internal" in-addr.arpa`, "coredns:v1.12.1", fmt.Sprint("apart: ", several))
	}
}

func TestAnAddOnThatIsOffIsOnlyNamed(t *testing.T) {
	state := func(f file) (text string) {
		n := f.plan(t, "cp")
		for _, m := range n.Plan.Manifests {
			if m.Removes {
				text += m.Name + " is off\n"
				wantNotIn(t, m.Content, "spec", "rules")
			}
		}
		for _, object := range n.objects() {
			if set, ok := object.(*appsv1.DaemonSet); ok {
				text += fmt.Sprintln(set.Name, "runs on", set.Spec.Template.Spec.NodeSelector, set.Spec.Template.Spec.Containers[0].Command)
			}
		}
		return text
	}
	usual := state(file{})
	wantIn(t, usual, "rekindle:metrics-kube-etcd is off", "rekindle-network-policy runs on map[]", "--fail-open=false", "--metrics-bind-address=127.0.0.1:")
	wantNotIn(t, usual, "coredns is off", "rekindle-metrics")
	wantIn(t, state(file{top: "network: {cni: none}", kubernetes: "metrics: true, kubeProxy: {enabled: false}, coreDNS: {enabled: false}"}),
		"rekindle:coredns is off", "rekindle:network-policy is off", "rekindle:metrics-kube-proxy is off", "rekindle-metrics runs on map[]",
		"rekindle-metrics-etcd runs on map[node-role.kubernetes.io/etcd:]", "rekindle-metrics-scheduler runs on map[node-role.kubernetes.io/control-plane:]")
}

func TestWhatTheClusterFileSaysOfCoreDNSOverrulesEdits(t *testing.T) {
	for keys, yields := range map[string]string{
		"enabled: true": "[.data.Corefile .spec.replicas]", "replicas: 2": "[.data.Corefile]", "forwarders: [192.0.2.1]": "[.spec.replicas]",
	} {
		if m := (file{kubernetes: "coreDNS: {" + keys + "}"}).plan(t, "cp").Plan.Manifests[3]; fmt.Sprint(m.Yields) != yields {
			t.Errorf("with %s, %s yields %v", keys, m.Name, m.Yields)
		}
	}
}
