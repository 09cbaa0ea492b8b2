package certs

import (
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/releases"
)

func TestStateOfEveryReleaseOpensWhole(t *testing.T) {
	releases.State(t, releases.First, plan.RunDir+"/*-certificates.json", durable.Load[map[string]time.Time])
}
