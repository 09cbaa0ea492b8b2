package certs

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// longestToken keeps the search for tokens from reading the other files of a projected volume.
const longestToken = 16 << 10

// Retiring is what a kubelet holds from the keys that the next phase of a rotation drops.
type Retiring struct {
	// Certificates is true if one of its own is from the old CA, and Awaited if one is missing.
	Certificates, Awaited bool
	// Pods have a token from the old key.
	Pods []string
}

// FindRetiring looks in a kubelet's folder. It finds nothing unless the plan is at the phase of use.
func FindRetiring(p *plan.Plan, kubeletDir string) (found Retiring) {
	if p.Keys.Phase() != pki.UsePhase {
		return found
	}
	for _, path := range []string{plan.KubeletCertPath, plan.KubeletServingCertPath} {
		if cert, err := Load(filepath.Join(kubeletDir, "pki", filepath.Base(path))); err != nil {
			found.Awaited = true
		} else if _, signer := IssuedBy(cert.Leaf, p, plan.KubernetesCA); !signer {
			found.Certificates = true
		}
	}
	if p.Keys.TokenKey != "" {
		found.Pods = podsWithOtherTokens(filepath.Join(kubeletDir, "pods"), p.Keys.TokenKey)
	}
	return found
}

// podsWithOtherTokens counts only the tokens that the kubelet has asked for, which are bound to the pod.
func podsWithOtherTokens(podsDir, keyID string) (pods []string) {
	entries, _ := os.ReadDir(podsDir) // there is none before the first pod
	for _, pod := range entries {
		// Pods come and go meanwhile, so a failed read says nothing.
		_ = filepath.Walk(filepath.Join(podsDir, pod.Name(), "volumes", "kubernetes.io~projected"), func(path string, info fs.FileInfo, err error) error {
			if err != nil || !info.Mode().IsRegular() || info.Size() > longestToken {
				return nil
			}
			text, _ := os.ReadFile(path)
			if token, ok := pki.ParseToken(text); ok && token.PodUID == pod.Name() && token.KeyID != keyID {
				pods = append(pods, token.Namespace+"/"+token.Pod)
			}
			return nil
		})
	}
	slices.Sort(pods)
	return slices.Compact(pods)
}

// List returns it for people.
func (r Retiring) List() (things []string) {
	if r.Certificates || r.Awaited {
		things = append(things, "the kubelet's certificates")
	}
	for _, pod := range r.Pods {
		things = append(things, "the token of the pod "+pod)
	}
	return things
}
