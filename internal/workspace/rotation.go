package workspace

import (
	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/pki"
)

// With returns the workspace as it would be with other secrets. Nothing is written.
func (w *Workspace) With(secrets *pki.Secrets) (_ *Workspace, err error) {
	next := *w
	next.Secrets, next.Lock = secrets, w.Lock.WithKeys(secrets)
	next.Root, err = secrets.Root()
	return &next, err
}

// RecordSecrets replaces the secrets file for the next step of a rotation, and then notes that in the lock
// file.
func (w *Workspace) RecordSecrets(secrets *pki.Secrets) error {
	if err := w.writeSecrets(secrets); err != nil {
		return err
	}
	return w.amendLock(func(lock generator.Lock) generator.Lock { return lock.WithKeys(secrets) })
}

func (w *Workspace) writeSecrets(secrets *pki.Secrets) error {
	defer exclude(w.Dir)()
	next, err := w.With(secrets)
	if err != nil {
		return err
	}
	if err := next.replaceSecrets(secrets.Recipients); err != nil {
		return err
	}
	w.Secrets, w.Root, w.secretsFile = next.Secrets, next.Root, next.secretsFile
	return nil
}

// Plans returns the cluster file's sealed plans by owner, and notes their serials in the lock file.
func (w *Workspace) Plans(in generator.Inputs) (map[string][]byte, error) {
	if err := w.CheckLock(); err != nil {
		return nil, err
	}
	in.Secrets, in.Lock, in.Configs = w.Secrets, w.Lock, generator.Discard
	out, err := generator.Generate(w.Cluster, in)
	if err != nil {
		return nil, err
	}
	return out.Plans, w.RecordPlans(out.Lock)
}
