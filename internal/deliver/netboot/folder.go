package netboot

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
)

// Folder is the output folder of "rekindle generate", which may run again at any time. It is safe
// for concurrent use.
type Folder struct {
	Armings *arming.Store

	dir     string
	indexes perVersion[*index]
	digests perVersion[string]
}

// Open fails unless dir has been generated.
func Open(dir string) (*Folder, error) {
	f := &Folder{dir: dir, Armings: arming.In(dir)}
	_, err := f.index()
	return f, err
}

// index is index.json, with the ways in which a machine is recognised.
type index struct {
	generator.Index
	byName, byMAC map[string]*generator.IndexedNode
	byAddress     map[netip.Addr]string
}

func (f *Folder) index() (*index, error) {
	name := filepath.Join(f.dir, "index.json")
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; run `rekindle generate`, or name its output folder with -o", name)
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return f.indexes.of(file, func() (*index, error) {
		x := &index{byName: map[string]*generator.IndexedNode{}, byMAC: map[string]*generator.IndexedNode{}, byAddress: map[netip.Addr]string{}}
		if json.NewDecoder(file).Decode(&x.Index) != nil || x.Format != 1 || x.CA == "" {
			return nil, fmt.Errorf("%s is damaged, or is not this rekindle's; run `rekindle generate`", name)
		}
		for i, n := range x.Nodes {
			x.byName[n.Name] = &x.Nodes[i]
			for _, mac := range n.MACs {
				x.byMAC[mac] = &x.Nodes[i]
			}
			for _, address := range n.Addresses {
				x.byAddress[address] = n.Name
			}
		}
		return x, nil
	})
}

func (f *Folder) artifactsDir() string { return filepath.Join(f.dir, "artifacts") }

// artifact opens a file of the artifacts folder. No name and no link leads out of that, to a config.
func (f *Folder) artifact(name string) (*os.File, error) {
	hidden := slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return strings.HasPrefix(part, ".") })
	if hidden || !fs.ValidPath(name) {
		return nil, fs.ErrNotExist
	}
	root, err := os.OpenRoot(f.artifactsDir())
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if info, err := root.Stat(name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	}
	return root.Open(name)
}

// mirrored returns the name that an upstream file has among the artifacts.
func mirrored(url string) string { return strings.TrimPrefix(url, "https://") }

func (f *Folder) upstream(fetched File) (*os.File, error) {
	file, err := f.artifact(fetched.name())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; run `rekindle fetch`", filepath.Join(f.artifactsDir(), fetched.name()))
	}
	return file, err
}

// release returns the version of a node's OS that was fetched, if all of it is there.
func (f *Folder) release(ctx context.Context, n *generator.IndexedNode) (release, error) {
	r, err := resolve(ctx, n.System(), func(_ context.Context, url string) ([]byte, error) {
		file, err := f.upstream(File{URL: url})
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return io.ReadAll(file)
	})
	if err != nil {
		return r, err
	}
	for _, needed := range r.files() {
		file, err := f.upstream(needed)
		if err != nil {
			return r, err
		}
		file.Close()
	}
	return r, nil
}

// config returns a node's files by their base names. Generating replaces the index a moment before
// the files, so they are checked against it.
func (f *Folder) config(n *generator.IndexedNode) (map[string][]byte, error) {
	files := map[string][]byte{}
	for name, digest := range n.Files {
		data, err := os.ReadFile(filepath.Join(f.dir, filepath.FromSlash(name)))
		if sum := sha256.Sum256(data); err == nil && hex.EncodeToString(sum[:]) != digest {
			err = fmt.Errorf("%s is not the file that index.json describes", filepath.Join(f.dir, name))
		}
		if err != nil {
			return nil, fmt.Errorf("%w; run `rekindle generate`", err)
		}
		files[path.Base(name)] = data
	}
	return files, nil
}

// digest returns a file's SHA-256. Many machines want that of one large image at once.
func (f *Folder) digest(file *os.File) (string, error) {
	return f.digests.of(file, func() (string, error) {
		sum := sha256.New()
		_, err := io.Copy(sum, file)
		return hex.EncodeToString(sum.Sum(nil)), err
	})
}

// perVersion remembers what was worked out from files, until they change.
type perVersion[T any] struct {
	mu      sync.Mutex
	results map[string]*result[T]
}

type result[T any] struct {
	from fs.FileInfo
	get  func() (T, error)
}

func (p *perVersion[T]) of(file *os.File, work func() (T, error)) (value T, err error) {
	info, err := file.Stat()
	if err != nil {
		return value, err
	}
	p.mu.Lock()
	r := p.results[file.Name()]
	if r == nil || !os.SameFile(r.from, info) || r.from.Size() != info.Size() || !r.from.ModTime().Equal(info.ModTime()) {
		if p.results == nil {
			p.results = map[string]*result[T]{}
		}
		r = &result[T]{from: info, get: sync.OnceValues(work)}
		p.results[file.Name()] = r
	}
	p.mu.Unlock()
	if value, err = r.get(); err != nil {
		p.mu.Lock()
		delete(p.results, file.Name())
		p.mu.Unlock()
	}
	return value, err
}
