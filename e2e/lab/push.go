package lab

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

const ociType = "application/vnd.oci.image."

type descriptor struct {
	MediaType string `json:"mediaType"`
	Digest    string `json:"digest"`
	Size      int    `json:"size"`
}

type ociManifest struct {
	SchemaVersion int          `json:"schemaVersion"`
	MediaType     string       `json:"mediaType"`
	Config        descriptor   `json:"config"`
	Layers        []descriptor `json:"layers"`
}

// Push uploads the one image in a Docker archive, such as those of the package parts. A mirror is
// asked for the repository without the registry's host: "pause" for registry.k8s.io/pause.
func (r *Registry) Push(ctx context.Context, archive, repository, tag string) error {
	_, err := r.push(ctx, archive, repository, tag)
	return err
}

// PushIndex is Push for an image of several architectures, each with an archive.
func (r *Registry) PushIndex(ctx context.Context, archives map[string]string, repository, tag string) error {
	index := oci.Index{MediaType: oci.MediaTypeImageIndex}
	index.SchemaVersion = 2
	for arch, archive := range archives {
		manifest, err := r.push(ctx, archive, repository, tag+"-"+arch)
		if err != nil {
			return err
		}
		index.Manifests = append(index.Manifests, oci.Descriptor{
			MediaType: oci.MediaTypeImageManifest, Digest: digest.FromBytes(manifest), Size: int64(len(manifest)),
			Platform: &oci.Platform{OS: "linux", Architecture: arch},
		})
	}
	body, err := json.Marshal(index)
	if err == nil {
		_, err = r.call(ctx, http.MethodPut, "https://"+RegistryHost+"/v2/"+repository+"/manifests/"+tag, index.MediaType, body)
	}
	return err
}

// PushAll uploads every image of a Docker archive under its own names, as a mirror is asked for them.
func (r *Registry) PushAll(ctx context.Context, archive string) error {
	files, images, err := readImages(archive)
	for _, image := range images {
		for _, name := range image.RepoTags {
			_, name, _ = strings.Cut(name, "/")
			repository, tag, _ := strings.Cut(name, ":")
			if _, err := r.pushImage(ctx, files, image, repository, tag); err != nil {
				return err
			}
		}
	}
	return err
}

// archived is an entry of a Docker archive's manifest.
type archived struct {
	Config           string
	RepoTags, Layers []string
}

func readImages(archive string) (files map[string][]byte, images []archived, err error) {
	if files, err = readArchive(archive); err == nil {
		err = json.Unmarshal(files["manifest.json"], &images)
	}
	return files, images, err
}

// push returns the manifest.
func (r *Registry) push(ctx context.Context, archive, repository, tag string) ([]byte, error) {
	files, images, err := readImages(archive)
	if err != nil || len(images) != 1 {
		return nil, errors.Join(fmt.Errorf("%s is not a Docker archive of one image", archive), err)
	}
	return r.pushImage(ctx, files, images[0], repository, tag)
}

func (r *Registry) pushImage(ctx context.Context, files map[string][]byte, image archived, repository, tag string) (_ []byte, err error) {
	base := "https://" + RegistryHost + "/v2/" + repository
	manifest := ociManifest{SchemaVersion: 2, MediaType: ociType + "manifest.v1+json"}
	if manifest.Config, err = r.upload(ctx, base, ociType+"config.v1+json", files[image.Config]); err != nil {
		return nil, err
	}
	for _, name := range image.Layers {
		layer, err := r.upload(ctx, base, ociType+"layer.v1.tar", files[name])
		if err != nil {
			return nil, err
		}
		manifest.Layers = append(manifest.Layers, layer)
	}
	body, err := json.Marshal(manifest)
	if err == nil {
		_, err = r.call(ctx, http.MethodPut, base+"/manifests/"+tag, manifest.MediaType, body)
	}
	return body, err
}

func readArchive(path string) (map[string][]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	files := map[string][]byte{}
	for entries := tar.NewReader(file); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		} else if err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
		if files[header.Name], err = io.ReadAll(entries); err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
	}
}

func (r *Registry) upload(ctx context.Context, base, mediaType string, blob []byte) (descriptor, error) {
	d := descriptor{MediaType: mediaType, Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(blob)), Size: len(blob)}
	location, err := r.call(ctx, http.MethodPost, base+"/blobs/uploads/", "", nil)
	if err == nil {
		// This registry's location always has a query.
		_, err = r.call(ctx, http.MethodPut, location+"&digest="+d.Digest, "application/octet-stream", blob)
	}
	return d, err
}

func (r *Registry) call(ctx context.Context, method, url, contentType string, body []byte) (location string, err error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	req.SetBasicAuth(RegistryUser, RegistryPassword)
	req.Header.Set("Content-Type", contentType)
	resp, err := r.client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		said, _ := io.ReadAll(resp.Body) // the status says enough without it
		return "", fmt.Errorf("%s %s: %s: %s", method, url, resp.Status, said)
	}
	return resp.Header.Get("Location"), nil
}
