package certs

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestWhatAKubeletStillHasFromTheOldKeys(t *testing.T) {
	old := must.Get(pki.NewSecrets("demo", time.Now()))
	use := must.Get(old.Begin([]pki.KeyKind{pki.CAKind}, time.Now())).Advance(time.Now())
	p := &plan.Plan{
		Files: []plan.File{{Path: plan.KubernetesCA.CertPath(), Content: plan.Content(use.KubernetesCA.Bundle())}},
		Keys:  plan.Keys{Stage: use.Rotation.Stage, TokenKey: "new"},
	}
	dir := t.TempDir()
	issue := func(path string, s *pki.Secrets) {
		pair := must.Get(must.Get(s.KubernetesCA.Signer()).Issue(pki.Subject{CommonName: "kubelet"}, time.Now(), time.Hour))
		must.Do(durable.Write(filepath.Join(dir, "pki", filepath.Base(path)), 0o600, pair.PEM()))
	}
	token := func(pod, boundTo, key string) {
		part := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
		text := part(`{"alg":"RS256","kid":"`+key+`"}`) + "." + part(fmt.Sprintf(`{"kubernetes.io":{"namespace":"ns","pod":{"name":%q,"uid":%[1]q}}}`, boundTo)) + "." + part("signature")
		must.Do(durable.Write(filepath.Join(dir, "pods", pod, "volumes/kubernetes.io~projected/access/..2026/token"), 0o600, []byte(text)))
	}
	expect := func(want ...string) {
		t.Helper()
		if got := FindRetiring(p, dir).List(); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	issue(plan.KubeletCertPath, use)
	expect("the kubelet's certificates")
	issue(plan.KubeletServingCertPath, old)
	token("a", "a", "old")
	token("b", "b", "new")
	token("c", "a copy from elsewhere", "old")
	expect("the kubelet's certificates", "the token of the pod ns/a")
	issue(plan.KubeletServingCertPath, use)
	expect("the token of the pod ns/a")
	p.Keys.Step++
	expect()
}
