package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/durable"
)

func (w *Workspace) readLock() error {
	path := w.path(LockName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		w.Lock = generator.Lock{}
		return nil
	}
	if err == nil {
		w.Lock, err = generator.ParseLock(data)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	return nil
}

func (w *Workspace) writeLock(lock generator.Lock) error {
	data, err := lock.Marshal()
	if err != nil {
		return err
	}
	if present, err := os.ReadFile(w.path(LockName)); err != nil || !bytes.Equal(present, data) {
		if err := durable.Replace(w.path(LockName), data, 0o644); err != nil {
			return err
		}
	}
	w.Lock = lock
	return nil
}

// CheckLock returns an error if the lock file is lost. Init writes one with the secrets, so secrets
// without it may be those of a running cluster, unless they still lack the name that Generate gives them.
func (w *Workspace) CheckLock() error {
	if w.Lock.CA != "" || w.Secrets.Cluster == "" && !w.encrypted {
		return nil
	}
	return fmt.Errorf("%s is missing or holds only pins, so nothing says what the machines run; restore it from git, "+
		"or run `rekindle lock --from-cluster`, or `rekindle lock --afresh` if no machine runs a config made with these secrets", w.path(LockName))
}

// OpenToRelock is Open for a lock file that is about to be replaced, and so may be damaged or another cluster's.
func OpenToRelock(path string) (*Workspace, error) {
	cluster, findings := generator.Load(path)
	if cluster == nil {
		return nil, findings
	}
	w := &Workspace{Dir: filepath.Dir(path), Cluster: cluster, Warnings: findings}
	if err := w.readLock(); err != nil {
		w.warn(LockName, "it cannot be read, so its pins are not kept", "run `rekindle fetch` afterwards")
	}
	if err := w.readSecrets(); err != nil {
		return nil, err
	}
	if w.Lock.Check(cluster, w.Secrets) != nil {
		w.Lock = w.Lock.Pins()
	}
	return w, w.Lock.Check(cluster, w.Secrets)
}

// ReplaceLock writes a lock that was made anew for these secrets.
func (w *Workspace) ReplaceLock(lock generator.Lock) error {
	defer exclude(w.Dir)()
	lock.Cluster, lock.CA = w.Cluster.Name(), w.Root.Fingerprint()
	return w.writeLock(lock)
}

// RecordPlans replaces the lock file with the lock of plans that are about to be published. It
// refuses if the file has changed since it was read: one of their serials may be taken by now.
func (w *Workspace) RecordPlans(next generator.Lock) error {
	defer exclude(w.Dir)()
	read := w.Lock
	if err := w.readLock(); err != nil {
		return err
	}
	if !reflect.DeepEqual(read, w.Lock) {
		return fmt.Errorf("%s has changed since this command read it; run the command again", w.path(LockName))
	}
	if err := w.claimSecrets(); err != nil {
		return err
	}
	return w.writeLock(next)
}

// RecordRollout notes in the lock file which rollout its plans were published as.
func (w *Workspace) RecordRollout(id int) error {
	return w.amendLock(func(lock generator.Lock) generator.Lock {
		lock.Rollout = id
		return lock
	})
}

// RecordRemoval notes in the lock file that a generation of a node's identity has a tombstone. If
// the name stays declared or comes back, generating gives it the next generation.
func (w *Workspace) RecordRemoval(name string, generation int) error {
	return w.amendLock(func(lock generator.Lock) generator.Lock { return lock.WithRemoved(name, generation) })
}

// RecordArrival forgets the nodes' earlier addresses.
func (w *Workspace) RecordArrival() error {
	return w.amendLock(func(lock generator.Lock) generator.Lock {
		for name, node := range lock.Nodes {
			node.MovesFrom = netip.Addr{}
			lock.Nodes[name] = node
		}
		return lock
	})
}

// RecordEpoch notes in the lock file how many recoveries the cluster has had. It never lowers it.
func (w *Workspace) RecordEpoch(epoch int) error {
	return w.amendLock(func(lock generator.Lock) generator.Lock {
		lock.Epoch = max(lock.Epoch, epoch)
		return lock
	})
}

// amendLock reads the lock file anew, since a command may have run for long after Open. A lost file
// stays lost: one with only this change would pass for whole, and the cluster has the change too.
func (w *Workspace) amendLock(change func(generator.Lock) generator.Lock) error {
	defer exclude(w.Dir)()
	if err := w.readLock(); err != nil {
		return err
	}
	if err := w.Lock.Check(w.Cluster, w.Secrets); err != nil || w.Lock.CA == "" {
		return err
	}
	lock := change(w.Lock)
	lock.Cluster = w.Cluster.Name()
	return w.writeLock(lock)
}
