package plan

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// encryptionConfig is as much of Kubernetes' EncryptionConfiguration as says which key opens what.
type encryptionConfig struct {
	Resources []struct {
		Resources []string `json:"resources"`
		// Providers each have one entry, under the provider's name.
		Providers []map[string]encryptionProvider `json:"providers"`
	} `json:"resources"`
}

type encryptionProvider struct {
	Keys []struct {
		Name   string `json:"name"`
		Secret []byte `json:"secret"`
	} `json:"keys"`
	// Name and APIVersion are a KMS plugin's.
	Name       string `json:"name"`
	APIVersion string `json:"apiVersion"`
}

// storageKey is one way in which data is stored.
type storageKey struct{ provider, name, secret string }

var inTheClear = storageKey{provider: "identity"}

// String leaves the secret out.
func (k storageKey) String() string {
	if k == inTheClear {
		return "the identity provider"
	}
	return fmt.Sprintf("the %s key %q", k.provider, k.name)
}

// keys returns those that read a resource, or a wildcard for resources. The first writes. Only the
// closest match counts.
func (c encryptionConfig) keys(resource string) []storageKey {
	_, group, _ := strings.Cut(resource, ".")
	for _, name := range []string{resource, "*." + group, "*.*"} {
		if keys := c.keysUnder(name); len(keys) > 0 {
			return keys
		}
	}
	return []storageKey{inTheClear}
}

func (c encryptionConfig) keysUnder(name string) (keys []storageKey) {
	for _, rule := range c.Resources {
		if !slices.Contains(rule.Resources, name) {
			continue
		}
		for _, entry := range rule.Providers {
			for kind, provider := range entry {
				for _, key := range provider.Keys {
					keys = append(keys, storageKey{kind, key.Name, string(key.Secret)})
				}
				switch kind {
				case "kms":
					keys = append(keys, storageKey{provider: "kms " + cmp.Or(provider.APIVersion, "v1"), name: provider.Name})
				case inTheClear.provider:
					keys = append(keys, inTheClear)
				}
			}
		}
	}
	return keys
}

// encryptionText returns the file that the plan's API server reads, if it can be known.
func (p *Plan) encryptionText(own []byte) (text []byte, known bool) {
	switch path := p.APIServer.EncryptionConfig; path {
	case "":
		return nil, true
	case EncryptionConfigPath:
		return own, true
	default:
		text = p.File(path)
		return text, text != nil
	}
}

func checkEncryption(from, to *Plan, own []byte) error {
	oldText, oldKnown := from.encryptionText(own)
	newText, newKnown := to.encryptionText(own)
	if from.APIServer.EncryptionConfig == to.APIServer.EncryptionConfig && oldKnown == newKnown && bytes.Equal(oldText, newText) {
		return nil
	}
	var was, will encryptionConfig
	for _, side := range []struct {
		plan   *Plan
		text   []byte
		known  bool
		config *encryptionConfig
	}{{from, oldText, oldKnown, &was}, {to, newText, newKnown, &will}} {
		path := side.plan.APIServer.EncryptionConfig
		if !side.known {
			return fmt.Errorf("%s is not among the cluster file's files, so nothing shows that stored data stays readable; "+
				"leave encryption-provider-config as it was", path)
		}
		if yaml.Unmarshal(side.text, side.config) != nil { // the error may quote a key
			return fmt.Errorf("%s is not an EncryptionConfiguration with keys in base64", path)
		}
	}
	for _, rule := range slices.Concat(was.Resources, will.Resources) {
		for _, resource := range rule.Resources {
			old, next := was.keys(resource), will.keys(resource)
			if i := slices.IndexFunc(old, func(k storageKey) bool { return !slices.Contains(next, k) }); i >= 0 {
				return fmt.Errorf("stored %s may need %s, which the new encryption config lacks or changes; keep it there", resource, old[i])
			}
			if !slices.Contains(old, next[0]) {
				return fmt.Errorf("%s would be stored with %s, which the other API servers and a rollback could not read; "+
					"apply it in second place first, and move it to the front after that", resource, next[0])
			}
		}
	}
	return nil
}
