// Package seed makes a node's seed disk: its config as cloud-init's NoCloud source and Ignition's
// Proxmox provider read it, and artifacts. The same input always gives the same bytes.
package seed

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	ignitionFile = "config.ign"
	userData     = "user-data"
	metaData     = "meta-data"
	networkFile  = "network-config"
)

// Image is an ISO 9660 image. It holds the config in memory, and reads the artifacts as it is written.
type Image struct {
	head   []byte
	copied []*entry
	size   int64
}

// New lays out the seed of a config, which maps the names of a node's files to their content. The
// artifacts are named by digest, and lie in the sha256 folder of artifactsDir.
func New(config map[string][]byte, artifactsDir string, digests ...string) (*Image, error) {
	files, err := noCloud(config)
	if err != nil {
		return nil, err
	}
	root := &entry{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		root.children = append(root.children, &entry{name: name, content: files[name], size: int64(len(files[name]))})
	}
	byDigest := &entry{name: "sha256"}
	for _, digest := range slices.Compact(slices.Sorted(slices.Values(digests))) {
		source := filepath.Join(artifactsDir, "sha256", digest)
		info, err := os.Stat(source)
		if err != nil {
			return nil, err
		}
		byDigest.children = append(byDigest.children, &entry{name: digest, source: source, size: info.Size()})
	}
	if byDigest.isDir() {
		root.children = append(root.children, &entry{name: "artifacts", children: []*entry{byDigest}})
	}
	image := &Image{}
	image.head, image.copied, image.size = layOut(plan.SeedLabel, root)
	return image, nil
}

// FromFolder is New for a config that has been written, such as out/nodes/NAME.
func FromFolder(configDir, artifactsDir string, digests ...string) (*Image, error) {
	config := map[string][]byte{}
	for _, name := range []string{ignitionFile, userData, metaData, networkFile} {
		content, err := os.ReadFile(filepath.Join(configDir, name))
		if err == nil {
			config[name] = content
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return New(config, artifactsDir, digests...)
}

func noCloud(config map[string][]byte) (map[string][]byte, error) {
	if ignition, ok := config[ignitionFile]; ok {
		// On Proxmox, Afterburn reads the same disk, and fails unless it has all four files.
		return map[string][]byte{
			userData:      ignition,
			metaData:      fmt.Appendf(nil, "instance-id: rekindle-%.8x\n", sha256.Sum256(ignition)),
			"vendor-data": []byte("{}\n"),
			networkFile:   []byte("version: 1\nconfig: []\n"),
		}, nil
	}
	if config[userData] == nil || config[metaData] == nil {
		return nil, fmt.Errorf("the config has neither %s nor %s and %s; run `rekindle generate`", ignitionFile, userData, metaData)
	}
	files := map[string][]byte{userData: config[userData], metaData: config[metaData]}
	if network, ok := config[networkFile]; ok {
		files[networkFile] = network
	}
	return files, nil
}

// Size returns the number of bytes that WriteTo writes.
func (i *Image) Size() int64 { return i.size }

// WriteTo writes the image. To a file, the kernel does the copying.
func (i *Image) WriteTo(w io.Writer) (int64, error) {
	n, err := w.Write(i.head)
	written := int64(n)
	for _, e := range i.copied {
		if err != nil {
			break
		}
		var n int64
		n, err = copyArtifact(w, e)
		written += n
	}
	return written, err
}

func copyArtifact(w io.Writer, e *entry) (int64, error) {
	file, err := os.Open(e.source)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	n, err := io.CopyN(w, file, e.size)
	if err != nil {
		return n, fmt.Errorf("copying %s: %w", e.source, err)
	}
	padding, err := w.Write(make([]byte, roundUp(n, alignment)-n))
	return n + int64(padding), err
}

// WrittenTo reports whether a file is this image. It does not read the artifacts: the part before
// them names each by its digest.
func (i *Image) WrittenTo(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || info.Size() != i.size {
		return false
	}
	head := make([]byte, len(i.head))
	_, err = io.ReadFull(file, head)
	return err == nil && bytes.Equal(head, i.head)
}
