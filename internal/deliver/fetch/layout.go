package fetch

import (
	"archive/tar"
	"encoding/json"
	"io"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// layout is the content of an OCI image archive. Lock files pin the archive's digest, so the same
// image must give the same bytes, on any machine and in every later version of this code.
type layout struct {
	mu    sync.Mutex
	blobs map[digest.Digest]member
}

// member is in memory or in a file.
type member struct {
	content []byte
	file    blob
}

func (l *layout) addContent(d digest.Digest, content []byte) { l.add(d, member{content: content}) }
func (l *layout) addFile(d digest.Digest, b blob)            { l.add(d, member{file: b}) }

func (l *layout) add(d digest.Digest, m member) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.blobs[d] = m
}

// indexOf names the image as containerd will know it. One with a tag also gets its name by digest,
// as after a pull, so that a pod may use either.
func indexOf(named reference.Named, top oci.Descriptor) ([]byte, error) {
	type entry struct {
		MediaType   string            `json:"mediaType"`
		Digest      digest.Digest     `json:"digest"`
		Size        int64             `json:"size"`
		Annotations map[string]string `json:"annotations"`
	}
	index := struct {
		SchemaVersion int     `json:"schemaVersion"`
		Manifests     []entry `json:"manifests"`
	}{SchemaVersion: 2}
	for _, name := range slices.Compact([]string{named.String(), named.Name() + "@" + top.Digest.String()}) {
		index.Manifests = append(index.Manifests, entry{top.MediaType, top.Digest, top.Size, map[string]string{"io.containerd.image.name": name}})
	}
	return json.Marshal(index)
}

func (l *layout) write(w io.Writer, named reference.Named, top oci.Descriptor) error {
	index, err := indexOf(named, top)
	if err != nil {
		return err
	}
	members := map[string]member{
		oci.ImageLayoutFile: {content: []byte(`{"imageLayoutVersion":"1.0.0"}`)},
		oci.ImageIndexFile:  {content: index},
	}
	for d, m := range l.blobs {
		members[path.Join(oci.ImageBlobsDir, d.Algorithm().String(), d.Encoded())] = m
	}
	archive := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		m := members[name]
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o444, Size: int64(len(m.content)) + m.file.size, Format: tar.FormatGNU}); err != nil {
			return err
		}
		if m.file.path != "" {
			err = copyFile(archive, m.file.path)
		} else {
			_, err = archive.Write(m.content)
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}
