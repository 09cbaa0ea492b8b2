package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/textfile"
	"github.com/rekindle-k8s/rekindle/pki"
)

// CredentialVariable holds the path of a credential.
const CredentialVariable = "REKINDLE_CREDENTIAL"

var holderName = regexp.MustCompile(`^[a-z0-9][a-z0-9._@-]{0,31}$`)

// CheckHolderName keeps a name within what a certificate and a file's name can hold.
func CheckHolderName(name string) error {
	if !holderName.MatchString(name) {
		return errors.New("a credential's name is up to 32 small letters, digits and the marks . _ @ -, and begins with a letter or a digit")
	}
	return nil
}

// HasSecrets reports whether the cluster file at path has secrets beside it, and a key is named if they need one.
func HasSecrets(path string) bool {
	data, err := os.ReadFile(filepath.Join(filepath.Dir(path), SecretsName))
	return err == nil && (!pki.IsEncrypted(data) || os.Getenv(AgeKeyVariable) != "")
}

// OpenWithCredential is Open for somebody without the secrets file. Secrets then has no keys, and Root is nil.
func OpenWithCredential(path, credential string, now time.Time) (*Workspace, error) {
	w, err := load(path)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(credential)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		// The variable may hold the credential itself by mistake, so its value is not shown.
		return nil, fmt.Errorf("reading the credential: %w; give the path of its file", pathErr.Err)
	}
	data, _ = textfile.Decode(data) // parsing reports damage, without quoting any of it
	if w.Credential, err = pki.ParseCredential(data); err != nil {
		return nil, fmt.Errorf("reading %s: %w", credential, err)
	}
	if h := w.Credential.Holder; now.After(h.Expires) {
		return nil, fmt.Errorf("the credential %s expired at %s; ask for a new one", h.Name, h.Expires.UTC().Format(time.RFC3339))
	}
	if w.Secrets = w.Credential.Cluster; w.Lock.Check(w.Cluster, w.Secrets) != nil {
		return nil, fmt.Errorf("%s is for another cluster, named %q", credential, w.Secrets.Cluster)
	}
	return w, nil
}

// IssueCredential writes a new file, and notes it in the lock file first.
func (w *Workspace) IssueCredential(path, name string, role pki.Access, ttl time.Duration, now time.Time) (pki.Holder, error) {
	last := w.Lock.Credentials[name]
	h := pki.Holder{Name: name, Role: role, Issued: max(int(now.Unix()), last.Revoked+1, last.Issued), Expires: now.Add(ttl).UTC().Truncate(time.Second)}
	switch {
	case !slices.Contains(pki.CredentialRoles, role):
		return h, fmt.Errorf("the role is reader, backup or operator, not %q", role)
	case ttl < time.Second || ttl > longestTTL:
		return h, fmt.Errorf("the lifetime is from a second to a year, which is %.0fh", longestTTL.Hours())
	case last.Works(now) && last.Role != role:
		return h, fmt.Errorf("%s has a credential with the role %s; revoke it first, or choose another name", name, last.Role)
	case w.Secrets.Rotation.Underway() && slices.Contains(w.Secrets.Rotation.Kinds, pki.RootKind):
		return h, errors.New("the root key is being rotated, which ends every credential; finish that with `rekindle rotate` first")
	case !missing(path):
		return h, fmt.Errorf("%s exists; delete it, or name another file with -o", path)
	}
	if err := errors.Join(CheckHolderName(name), w.CheckLock()); err != nil {
		return h, err
	}
	credential, err := w.Secrets.Credential(h)
	if err != nil {
		return h, err
	}
	credential.Cluster.Cluster = w.Cluster.Name()
	data, err := credential.Marshal()
	if err != nil {
		return h, err
	}
	next := generator.LockedCredential{Role: role, Issued: h.Issued, Expires: h.Expires, Revoked: last.Revoked}
	if last.Works(now) && last.Expires.After(h.Expires) {
		next.Expires = last.Expires
	}
	if err := w.amendLock(func(lock generator.Lock) generator.Lock { return lock.WithCredential(name, next) }); err != nil {
		return h, err
	}
	return h, durable.WriteNew(path, data, 0o600)
}

// CredentialPath returns a place for a name's credential, in a folder that git ignores.
func (w *Workspace) CredentialPath(name string) (string, error) {
	dir := w.path("credentials")
	return filepath.Join(dir, name+".json"), durable.PrivateFolder(dir)
}
