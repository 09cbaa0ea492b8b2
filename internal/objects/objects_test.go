package objects

import (
	"errors"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestASecretsValueIsNotQuoted(t *testing.T) {
	const cause = "failed to create typed patch object: .stringData.pin: expected string"
	refusal := errors.New(cause + ", got &value.valueUnstructured{Value:481516}")
	for kind, want := range map[string]string{"Secret": cause, "ConfigMap": refusal.Error()} {
		var o plan.Object
		o.Kind = kind
		if got := WithoutValues(o, refusal).Error(); got != want {
			t.Errorf("%s: %s", kind, got)
		}
	}
}
