package planner

import (
	"encoding/base64"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// addSecrets returns the files that a config holds beside the plan's. Keys that have been rotated go into the plan instead.
func (p *Planner) addSecrets(out *plan.Plan) ([]plan.File, error) {
	s, id := p.inputs.Secrets, out.Node.Identity
	identity, err := p.root.Identity(id)
	if err != nil {
		return nil, err
	}
	files := []plan.File{publicFile(plan.RootCAPath, s.RootCA.Bundle()), secretFile(plan.IdentityPath, string(identity.PEM()))}
	private, err := p.privateKeys(id)
	if err != nil || s.Rotation.Step == 0 {
		return append(files, private.Files...), err
	}
	out.Keys = plan.Keys{Stage: s.Rotation.Stage, Kinds: s.Rotation.Kinds, Roots: s.Roots()}
	if s.Rotation.Is(pki.ServiceAccountKind, pki.UsePhase) {
		if out.Keys.TokenKey, err = s.TokenKeyID(); err != nil {
			return nil, err
		}
	}
	return files, out.Keys.Lock(private, identity.PEM())
}

// privateKeys is the one place that decides which node holds which key.
func (p *Planner) privateKeys(id pki.Identity) (private plan.PrivateKeys, err error) {
	s := p.inputs.Secrets
	if p.nextRoot != nil {
		next, err := p.nextRoot.Identity(id)
		if err != nil {
			return private, err
		}
		private.NextIdentity = string(next.PEM())
	}
	if id.Has(pki.ControlPlane) || id.Has(pki.Etcd) {
		private.Files, private.PlanKeys = []plan.File{secretFile(plan.EtcdCA.KeyPath(), s.EtcdCA[0].Key)}, s.PlanKeys
	}
	if !id.Has(pki.ControlPlane) {
		return private, nil
	}
	encryption, err := EncryptionConfig(s)
	private.Files = append(private.Files,
		secretFile(plan.KubernetesCA.KeyPath(), s.KubernetesCA[0].Key),
		secretFile(plan.FrontProxyCA.KeyPath(), s.FrontProxyCA[0].Key),
		secretFile(plan.ServiceAccountKeyPath, strings.Join(s.ServiceAccountKeys, "")),
		secretFile(plan.EncryptionConfigPath, string(encryption)),
	)
	return private, err
}

// EncryptionConfig is the content of plan.EncryptionConfigPath.
func EncryptionConfig(secrets *pki.Secrets) ([]byte, error) {
	var named []any
	keys, _ := secrets.NamedEncryptionKeys()
	for _, key := range keys {
		named = append(named, document.Map{"name": key.Name, "secret": base64.StdEncoding.EncodeToString(key.Secret)})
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
