package planner

import (
	"slices"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// passwords returns those that the node's files hold, sorted.
func (n node) passwords() ([]string, error) {
	containerd, err := n.userContainerd()
	passwords := passwordsUnder(containerd)
	for _, r := range n.cluster.Registries {
		if r.Username != "" {
			passwords = append(passwords, string(r.Password))
		}
	}
	if s3 := n.cluster.Etcd.Snapshots.S3; s3 != nil && n.Has(spec.EtcdMember) {
		passwords = append(passwords, string(s3.SecretKey))
	}
	for _, f := range n.Files {
		passwords = append(passwords, plan.PasswordsIn(f.Content)...)
	}
	slices.Sort(passwords)
	return slices.Compact(passwords), err
}

// passwordsUnder goes through a TOML value, whose parts have no type of their own.
func passwordsUnder(value any) (passwords []string) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			passwords = append(passwords, passwordsUnder(item)...)
		}
	case document.Map:
		if password, set := value["password"].(string); set {
			passwords = append(passwords, password)
		}
		for _, inner := range value {
			passwords = append(passwords, passwordsUnder(inner)...)
		}
	}
	return passwords
}
