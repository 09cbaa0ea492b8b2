package manifests

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/objects"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// usersPerRule keeps each expression far below the size that Kubernetes takes.
const usersPerRule = 200

// BarRemoved has the API servers refuse the CSRs of every identity that has a tombstone.
func (a *Applier) BarRemoved(ctx context.Context) error {
	removed, err := a.Records.LearnTombstones(ctx)
	maps.DeleteFunc(removed, func(name string, _ int) bool {
		_, isCredential := pki.RevokedName(name)
		return isCredential
	})
	if err != nil || len(removed) == 0 {
		return err
	}
	manifest := plan.Manifest{Content: removedPolicy(removed), Essential: true}
	policy, err := split(manifest.Content)
	if err != nil {
		return err
	}
	s, err := a.newSession()
	if err != nil {
		return err
	}
	defer s.api.Close()
	for _, o := range policy {
		if err := s.apply(ctx, o, manifest); err != nil {
			return err
		}
	}
	return nil
}

// removedPolicy takes the last generation that was removed, by name.
func removedPolicy(removed map[string]int) string {
	var users []string
	for _, name := range slices.Sorted(maps.Keys(removed)) {
		for generation := range removed[name] {
			users = append(users, strconv.Quote(pki.Identity{Name: name, Generation: generation + 1}.User()))
		}
	}
	type validation struct {
		Expression string `json:"expression"`
		Message    string `json:"message"`
		Reason     string `json:"reason"`
	}
	var rules []validation
	for some := range slices.Chunk(users, usersPerRule) {
		rules = append(rules, validation{"!(request.userInfo.username in [" + strings.Join(some, ", ") + "])", "this identity was removed from the cluster", "Forbidden"})
	}
	validations, _ := json.Marshal(rules) // texts always encode
	return `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: ` + objects.RemovedPolicy + `}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [certificates.k8s.io], apiVersions: ["*"], operations: [CREATE], resources: [certificatesigningrequests]}
  validations: ` + string(validations) + `
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: ` + objects.RemovedPolicy + `}
spec: {policyName: ` + objects.RemovedPolicy + `, validationActions: [Deny]}
`
}
