package firstboot

import (
	"context"
	"os"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// AttachPlan decrypts the plan that a config had no room for, once it has been downloaded.
func AttachPlan(context.Context) error {
	encrypted, err := os.ReadFile(plan.DetachedPath)
	if err != nil {
		return err
	}
	key, err := os.ReadFile(plan.DetachedKeyPath)
	if err != nil {
		return err
	}
	envelope, err := plan.Attach(encrypted, key)
	if err != nil {
		return err
	}
	return durable.Write(plan.EnvelopePath, 0o600, envelope)
}
