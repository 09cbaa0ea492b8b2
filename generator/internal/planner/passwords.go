package planner

import (
	"slices"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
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
	for _, f := range n.Files {
		passwords = append(passwords, plan.PasswordsIn(f.Content)...)
	}
	slices.Sort(passwords)
	return slices.Compact(passwords), err
}

func passwordsUnder(table document.Map) (passwords []string) {
	for key, value := range table {
		if inner, nested := value.(document.Map); nested {
			passwords = append(passwords, passwordsUnder(inner)...)
		} else if text, isText := value.(string); isText && key == "password" {
			passwords = append(passwords, text)
		}
	}
	return passwords
}
