package fetch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/rekindle-k8s/rekindle/internal/durable"
)

// store is the artifacts folder. A file is in sha256/DIGEST, which is only ever added to, and is
// linked to HOST/PATH. What is not yet whole is in .partial.
type store struct {
	dir   string
	close func()
	busy  sync.Map // a name in .partial to its *sync.Mutex
}

func openStore(dir string) (*store, error) {
	s := &store{dir: dir}
	err := os.MkdirAll(filepath.Join(dir, "sha256"), 0o700)
	if err == nil {
		s.close, err = claim(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the artifacts folder: %w", err)
	}
	if err := os.MkdirAll(s.partial(""), 0o700); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *store) partial(name string) string { return filepath.Join(s.dir, ".partial", name) }

func (s *store) dropPartial() error { return os.RemoveAll(s.partial("")) }

// hold reserves a name in .partial, which two images that share a layer both want.
func (s *store) hold(name string) (path string, release func()) {
	entry, _ := s.busy.LoadOrStore(name, new(sync.Mutex))
	mutex := entry.(*sync.Mutex)
	mutex.Lock()
	return s.partial(name), mutex.Unlock
}

func (s *store) byDigest(d digest.Digest) string { return filepath.Join(s.dir, "sha256", d.Encoded()) }

func (s *store) byURL(url string) string {
	return filepath.Join(s.dir, filepath.Clean(filepath.FromSlash("/"+hostPath(url))))
}

// blob is a file whose content has been hashed.
type blob struct {
	path   string
	sha256 digest.Digest
	size   int64
}

func hashFile(path string, algorithm digest.Algorithm) (digest.Digest, int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	digester := algorithm.Digester()
	size, err := io.Copy(digester.Hash(), file)
	return digester.Digest(), size, err
}

func readBlob(path string) (b blob, err error) {
	b.path = path
	b.sha256, b.size, err = hashFile(path, digest.SHA256)
	return b, err
}

func (b blob) digest(algorithm digest.Algorithm) digest.Digest {
	if algorithm == digest.SHA256 {
		return b.sha256
	}
	d, _, _ := hashFile(b.path, algorithm) // what cannot be read matches nothing
	return d
}

func (b blob) matches(want digest.Digest) bool { return b.digest(want.Algorithm()) == want }

// intact returns the artifact with a SHA-256, unless it is missing or damaged.
func (s *store) intact(want digest.Digest) (blob, bool) {
	b, err := readBlob(s.byDigest(want))
	return b, err == nil && b.sha256 == want
}

// find also looks under the URL's name, where an earlier run or a person may have put the file.
func (s *store) find(url string, want digest.Digest) (blob, bool) {
	if want == "" {
		return blob{}, false
	}
	if b, ok := s.intact(want); ok {
		return b, true
	}
	b, err := readBlob(s.byURL(url))
	if err != nil || !b.matches(want) {
		return blob{}, false
	}
	kept := blob{path: s.byDigest(b.sha256), sha256: b.sha256, size: b.size}
	return kept, s.link(b.path, kept.path) == nil
}

// keep moves a whole file into sha256.
func (s *store) keep(b blob) (blob, error) {
	kept := blob{path: s.byDigest(b.sha256), sha256: b.sha256, size: b.size}
	return kept, os.Rename(b.path, kept.path)
}

// name makes an artifact the file of a URL.
func (s *store) name(b blob, url string) error {
	path := s.byURL(url)
	artifact, err := os.Stat(b.path)
	if err != nil {
		return err
	}
	if named, err := os.Stat(path); err == nil && os.SameFile(artifact, named) {
		return nil
	}
	if copied, err := readBlob(path); err == nil && copied.sha256 == b.sha256 {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return s.link(b.path, path)
}

// link replaces a file at once. It copies on a file system without links, as on many a USB stick.
func (s *store) link(from, to string) error {
	_, release := s.hold("link-" + digest.FromString(to).Encoded())
	defer release()
	if durable.Link(from, to) == nil {
		return nil
	}
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	return durable.Copy(to, 0o600, file)
}

func create(path string, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Sync(), file.Close())
}

func copyFile(w io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}

func (s *store) read(url string) ([]byte, error) { return os.ReadFile(s.byURL(url)) }

// write leaves an equal file as it is, with whatever mode its web server needed.
func (s *store) write(url string, content []byte) error {
	if present, err := s.read(url); err == nil && string(present) == string(content) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(s.byURL(url)), 0o700); err != nil {
		return err
	}
	return durable.Replace(s.byURL(url), content, 0o600)
}
