package store

import (
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

func TestWhenAManifestIsDue(t *testing.T) {
	r, _ := onEtcd(t)
	must.Do(r.MarkApplied(t.Context(), "A", "cni.yaml")) // by a firstboot that notes no latest content
	for _, step := range []struct {
		what, hash        string
		trial, due, fails bool
	}{
		{what: "a trial that leaves it alone", hash: "A", trial: true},
		{what: "new content", hash: "B", trial: true, due: true},
		{what: "a node that is behind starts", hash: "A"},
		{what: "the next node's trial", hash: "B", trial: true},
		{what: "it is put back", hash: "A", trial: true, due: true},
		{what: "the next node's trial of that", hash: "A", trial: true},
		{what: "content that applies in part", hash: "C", trial: true, due: true, fails: true},
		{what: "the node goes back", hash: "A"},
		{what: "it is put back, and the power is cut", hash: "A", trial: true, due: true, fails: true},
		{what: "the next start", hash: "A", due: true},
		{what: "the start after that", hash: "A"},
	} {
		due := must.Get(r.BeginManifest(t.Context(), step.hash, "cni.yaml", step.trial))
		if due != step.due {
			t.Errorf("%s: due is %t", step.what, due)
		}
		if due && !step.fails {
			must.Do(r.MarkApplied(t.Context(), step.hash, "cni.yaml"))
		}
	}
}
