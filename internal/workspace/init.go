package workspace

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/pki"
)

// SchemaName is the file at which a new cluster file points editors.
const SchemaName = "cluster.schema.json"

//go:embed starter.yaml
var starter []byte

// Initialised says what Init did.
type Initialised struct {
	// Created holds the paths of the files that were missing.
	Created  []string
	Warnings generator.Findings
}

// Init makes whichever of the cluster file at path, its secrets and .gitignore is missing, and
// notes new secrets in the lock file. It changes no other file that exists. A cluster file that exists must be
// valid before it gets secrets, since it says whose they are and who may read them. named, unless it is empty,
// is the cluster's name.
func Init(path, named string, now time.Time) (Initialised, error) {
	w := &Workspace{Dir: filepath.Dir(path)}
	if err := os.MkdirAll(w.Dir, 0o755); err != nil {
		return Initialised{}, fmt.Errorf("making the cluster's folder: %w", err)
	}
	defer exclude(w.Dir)()
	type newFile struct {
		path string
		data []byte
		mode fs.FileMode
	}
	var files []newFile
	var recipients []string
	name := "" // a new cluster file's name is about to be edited
	if missing(path) {
		schema, err := generator.Schema()
		if err != nil {
			return Initialised{}, err
		}
		text, err := starterNamed(path, named)
		if err != nil {
			return Initialised{}, err
		}
		files = append(files, newFile{path, text, 0o644}, newFile{w.path(SchemaName), schema, 0o644})
	} else {
		cluster, findings := generator.Load(path)
		if cluster == nil {
			return Initialised{}, findings
		}
		if named != "" && !strings.EqualFold(named, cluster.Name()) {
			return Initialised{}, fmt.Errorf("%s exists, and names the cluster %s; leave out --name, or use another folder", path, cluster.Name())
		}
		name, recipients = cluster.Name(), cluster.Recipients()
	}
	files = append(files, newFile{w.path(".gitignore"), gitignore(len(recipients) > 0), 0o644})
	if missing(w.path(SecretsName)) {
		secrets, err := w.newSecrets(name, recipients, now)
		if err != nil {
			return Initialised{}, err
		}
		files = append(files, newFile{w.path(SecretsName), secrets, 0o600})
	}

	var done Initialised
	for _, f := range files {
		if err := durable.WriteNew(f.path, f.data, f.mode); err == nil {
			done.Created = append(done.Created, f.path)
		} else if !errors.Is(err, fs.ErrExist) {
			return done, err
		}
	}
	if len(recipients) == 0 && !w.ignoresSecrets() {
		w.warn(".gitignore", "it does not name "+SecretsName+", which holds the cluster's keys", "add that line before you commit")
	}
	done.Warnings = w.Warnings
	return done, nil
}

func starterNamed(path, name string) ([]byte, error) {
	if name == "" {
		return starter, nil
	}
	text := bytes.Replace(starter, []byte("\nname: demo "), []byte("\nname: "+strconv.QuoteToASCII(name)+" "), 1)
	if cluster, findings := generator.Parse(path, text); cluster == nil {
		return nil, fmt.Errorf("--name: %s; %s", findings[0].Cause, findings[0].Remedy)
	}
	return text, nil
}

func missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (w *Workspace) newSecrets(cluster string, recipients []string, now time.Time) ([]byte, error) {
	if err := w.readLock(); err != nil {
		return nil, err
	}
	if w.Lock.Cluster != "" {
		return nil, w.secretsLost()
	}
	secrets, err := pki.NewSecrets(cmp.Or(cluster, "rekindle"), now)
	if err != nil {
		return nil, fmt.Errorf("making the secrets: %w", err)
	}
	secrets.Cluster = cluster
	root, err := secrets.Root()
	if err != nil {
		return nil, err
	}
	data, err := secrets.Marshal(recipients)
	if err != nil {
		return nil, err
	}
	// The lock file goes first, since secrets without one count as a cluster whose lock is lost.
	lock := w.Lock.Pins()
	lock.CA = root.Fingerprint()
	return data, w.writeLock(lock)
}

func gitignore(encrypted bool) []byte {
	text := "# Configs hold keys. Commit the cluster file and " + LockName + ".\n/" + OutputName + "/\n" +
		"# So do kubeconfigs and etcd snapshots.\nkubeconfig\n*.db\n" +
		"# And so may a file that was still being written.\n.*.partial-*\n"
	if !encrypted {
		text += "# Back this file up: nothing can make it again.\n/" + SecretsName + "\n"
	}
	return []byte(text)
}

func (w *Workspace) ignoresSecrets() bool {
	text, _ := os.ReadFile(w.path(".gitignore"))
	for line := range strings.Lines(string(text)) {
		if matched, _ := filepath.Match(strings.TrimPrefix(strings.TrimSpace(line), "/"), SecretsName); matched {
			return true
		}
	}
	return false
}

// Encrypt writes the secrets file again, encrypted to the recipients that the cluster file names now.
func (w *Workspace) Encrypt() error {
	if len(w.Cluster.Recipients()) == 0 {
		return errors.New("there is nobody to encrypt to; list age public keys under secrets.recipients")
	}
	defer exclude(w.Dir)()
	w.Secrets.Cluster = w.Cluster.Name()
	return w.replaceSecrets(w.Cluster.Recipients())
}

// replaceSecrets refuses if the file has changed since it was read: a rotation may have put keys there.
func (w *Workspace) replaceSecrets(recipients []string) error {
	if !durable.Holds(w.path(SecretsName), w.secretsFile) {
		return fmt.Errorf("%s has changed since this command read it; run the command again", w.path(SecretsName))
	}
	data, err := w.Secrets.Marshal(recipients)
	if err != nil {
		return err
	}
	if len(recipients) > 0 {
		// The old file is about to go. A wrong recipient must not take the cluster's keys with it.
		key, err := ageKey()
		if err != nil {
			return fmt.Errorf("the encrypted file must be shown to open before it replaces %s, and %w", w.path(SecretsName), err)
		}
		if _, err := pki.ParseSecrets(data, key); err != nil {
			return fmt.Errorf("%s could not open the encrypted file, so %s is unchanged; add its public key to secrets.recipients", AgeKeyVariable, w.path(SecretsName))
		}
	}
	if err := durable.Replace(w.path(SecretsName), data, 0o600); err != nil {
		return err
	}
	w.encrypted, w.Secrets.Recipients, w.secretsFile = len(recipients) > 0, recipients, data
	return nil
}
