package manifests

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func TestAnEditStaysOnlyInAFieldThatIsYielded(t *testing.T) {
	o := must.Get(split(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a", "annotations": null},
		"spec": {"replicas": 2, "paused": false, "progressDeadlineSeconds": 9007199254740993}}`))[0]
	var forced []byte
	must.Do(o.put([]string{".spec.replicas", ".data.Corefile"}, func(body []byte, force bool) error {
		if forced = body; force {
			return nil
		}
		return apierrors.NewApplyConflict([]metav1.StatusCause{{Field: ".spec.replicas"}, {Field: ".spec.paused"}}, "conflicts")
	}))
	if !strings.Contains(string(forced), `"spec":{"paused":false,"progressDeadlineSeconds":9007199254740993}`) || !o.appliedTo(forced) {
		t.Errorf("it applied %s", forced)
	}
	if o.appliedTo(o.Body) {
		t.Error("an object without the annotation counts as applied")
	}
}

func TestEveryRemovedGenerationIsBarred(t *testing.T) {
	policy := string(must.Get(split(removedPolicy(map[string]int{"w-1": 2, "many": usersPerRule})))[0].Body)
	for text, want := range map[string]int{"w-1:1": 1, "w-1:2": 1, "w-1:3": 0, "expression": 2} {
		if got := strings.Count(policy, text); got != want {
			t.Errorf("the policy has %s %d times", text, got)
		}
	}
}
