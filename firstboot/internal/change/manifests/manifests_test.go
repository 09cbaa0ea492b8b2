package manifests

import (
	"errors"
	"testing"
)

func TestASecretsValueIsNotQuoted(t *testing.T) {
	const cause = "failed to create typed patch object: .stringData.pin: expected string"
	refusal := errors.New(cause + ", got &value.valueUnstructured{Value:481516}")
	for kind, want := range map[string]string{"Secret": cause, "ConfigMap": refusal.Error()} {
		var o object
		o.Kind = kind
		if got := o.withoutValues(refusal).Error(); got != want {
			t.Errorf("%s: %s", kind, got)
		}
	}
}
