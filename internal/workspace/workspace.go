// Package workspace is the operator's folder: a cluster file, and the secrets and lock files beside
// it. It opens the three together, checks that they belong together, and makes every change to them.
package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/pki"
)

// The files beside the cluster file.
const (
	SecretsName = "cluster.secrets"
	LockName    = "cluster.lock"
	OutputName  = "out"
	// SnapshotsName is the folder of those that are saved before an upgrade or a reimage.
	SnapshotsName = "snapshots"
)

// AgeKeyVariable holds the private key for an encrypted secrets file, or the path of a file with it.
const AgeKeyVariable = "REKINDLE_AGE_KEY"

// Workspace is an opened cluster.
type Workspace struct {
	Dir     string
	Cluster *generator.Cluster
	// Warnings are the findings about the cluster file.
	Warnings generator.Findings
	Secrets  *pki.Secrets
	Root     *pki.Root
	// Credential is set if that has stood in for the secrets file.
	Credential *pki.Credential
	// Lock names no CA if the file is lost, and no node until the cluster has been generated.
	Lock generator.Lock

	encrypted bool
	// secretsFile is its content as it was last read or written.
	secretsFile []byte
}

// Open opens the cluster file at path. If that file has errors, the error is generator.Findings.
func Open(path string) (*Workspace, error) {
	w, err := load(path)
	if err != nil {
		return nil, err
	}
	if err := w.readSecrets(); err != nil {
		return nil, err
	}
	if err := w.Lock.Check(w.Cluster, w.Secrets); err != nil {
		return nil, err
	}
	return w, nil
}

func load(path string) (*Workspace, error) {
	cluster, findings := generator.Load(path)
	if cluster == nil {
		return nil, findings
	}
	w := &Workspace{Dir: filepath.Dir(path), Cluster: cluster, Warnings: findings}
	return w, w.readLock()
}

func (w *Workspace) path(name string) string { return filepath.Join(w.Dir, name) }

func (w *Workspace) warn(name, cause, remedy string) {
	w.Warnings = append(w.Warnings, generator.Finding{File: w.path(name), Severity: generator.Warning, Cause: cause, Remedy: remedy})
}

func (w *Workspace) readSecrets() error {
	path := w.path(SecretsName)
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && w.Lock.Cluster != "":
		return w.secretsLost()
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist; run `rekindle init` to make the secrets of a new cluster", path)
	case err != nil:
		return fmt.Errorf("reading the secrets: %w", err)
	}
	key := ""
	w.secretsFile = data
	if w.encrypted = pki.IsEncrypted(data); w.encrypted {
		if key, err = ageKey(); err != nil {
			return fmt.Errorf("%s is encrypted, and %w", path, err)
		}
	}
	if w.Secrets, err = pki.ParseSecrets(data, key); err == nil {
		w.Root, err = w.Secrets.Root()
	}
	switch {
	case err != nil && w.encrypted:
		return fmt.Errorf("reading %s: %w; check that %s holds the key of one of its recipients", path, err, AgeKeyVariable)
	case err != nil:
		return fmt.Errorf("reading %s: %w; restore it from your backup", path, err)
	}
	return nil
}

func (w *Workspace) secretsLost() error {
	return fmt.Errorf("%s does not exist, and %s names the CA %s; restore the secrets file, since new secrets cannot reach that cluster, or delete the lock file to start a new one",
		w.path(SecretsName), w.path(LockName), w.Lock.CA)
}

// ageKey never shows the variable's value, which may be a mistyped key rather than a path.
func ageKey() (string, error) {
	value := os.Getenv(AgeKeyVariable)
	if value == "" {
		return "", fmt.Errorf("%s is not set; set it to your age key, or to the path of its file", AgeKeyVariable)
	}
	if _, err := os.Stat(value); err != nil && pki.IsPrivateKey(value) {
		return strings.TrimSpace(value), nil
	}
	key, err := os.ReadFile(value)
	if err != nil {
		return "", fmt.Errorf("%s is neither an age key nor the path of a readable file; correct it", AgeKeyVariable)
	}
	return string(key), nil
}
