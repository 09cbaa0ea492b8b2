package planner

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// secretFiles is the one place that decides which node holds which key.
func (p *Planner) secretFiles(id pki.Identity) ([]plan.File, error) {
	s := p.inputs.Secrets
	if s.IsPublic() {
		return nil, nil
	}
	identity, err := p.root.Identity(id)
	if err != nil {
		return nil, err
	}
	files := []plan.File{
		publicFile(plan.RootCAPath, s.RootCA.Bundle()),
		secretFile(plan.IdentityPath, string(identity.PEM())),
	}
	if id.Has(pki.ControlPlane) || id.Has(pki.Etcd) {
		files = append(files, secretFile(plan.EtcdCA.KeyPath(), s.EtcdCA[0].Key))
	}
	if !id.Has(pki.ControlPlane) {
		return files, nil
	}
	encryption, err := EncryptionConfig(s.EncryptionKeys)
	return append(files,
		secretFile(plan.KubernetesCA.KeyPath(), s.KubernetesCA[0].Key),
		secretFile(plan.FrontProxyCA.KeyPath(), s.FrontProxyCA[0].Key),
		secretFile(plan.ServiceAccountKeyPath, strings.Join(s.ServiceAccountKeys, "")),
		secretFile(plan.EncryptionConfigPath, string(encryption)),
	), err
}

// EncryptionConfig is the content of plan.EncryptionConfigPath. It numbers the keys from the oldest.
// A key's name is stored with each Secret, so it must not change when a new key is put first.
func EncryptionConfig(keys [][]byte) ([]byte, error) {
	var named []any
	for i, key := range keys {
		named = append(named, document.Map{"name": fmt.Sprint("key", len(keys)-i), "secret": base64.StdEncoding.EncodeToString(key)})
	}
	return document.YAML(document.Map{
		"apiVersion": "apiserver.config.k8s.io/v1",
		"kind":       "EncryptionConfiguration",
		"resources": []any{document.Map{
			"resources": []string{"secrets"},
			"providers": []any{
				document.Map{"secretbox": document.Map{"keys": named}},
				// Reads what a snapshot from elsewhere holds in the clear; only the first provider writes.
				document.Map{"identity": document.Map{}},
			},
		}},
	})
}
