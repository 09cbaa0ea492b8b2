package parts

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/rekindle-k8s/rekindle/profiles"
)

// WorkloadImage names the image of e2e/tools/workload, whose entry point is
// /workload. Every machine carries it.
const WorkloadImage = "lab.invalid/workload:1"

// ImagesDir is where a machine's template keeps image archives for firstboot.
const ImagesDir = "var/lib/rekindle/images"

// Images returns a file-system layer that holds, in ImagesDir, the archives pause.tar, coredns.tar, netpol.tar and
// workload.tar. The first three are local builds, under the names that each release's nodes ask for.
func Images(ctx context.Context) (string, error) {
	dns, err := coreDNS.build(ctx)
	if err != nil {
		return "", err
	}
	netpol, err := enforcer.build(ctx)
	if err != nil {
		return "", err
	}
	return images(ctx, runtime.GOARCH, filepath.Join(dns, "coredns"), filepath.Join(netpol, "netpol"))
}

// images leaves out CoreDNS and the enforcer if it is given no CoreDNS.
func images(ctx context.Context, arch, dns, netpol string) (string, error) {
	own, err := workload.on(arch).build(ctx)
	if err != nil {
		return "", err
	}
	var pauseTags, dnsTags []string
	for minor := profiles.OldestMinor; minor <= profiles.NewestMinor; minor++ {
		release, _ := profiles.Kubernetes(minor)
		pauseTags, dnsTags = append(pauseTags, release.PauseImage()), append(dnsTags, release.CoreDNSImage())
	}
	inputs := slices.Concat([]string{own, dns, netpol, profiles.EnforcerImage}, pauseTags, dnsTags)
	return cached("images-"+fingerprint(inputs...), func(dir string) error {
		dir = filepath.Join(dir, ImagesDir)
		err := errors.Join(os.MkdirAll(dir, 0o755),
			writeProgram(dir, arch, filepath.Join(own, "pause"), slices.Compact(pauseTags)...),
			writeProgram(dir, arch, filepath.Join(own, "workload"), WorkloadImage))
		if dns == "" {
			return err
		}
		return errors.Join(err, writeProgram(dir, arch, dns, slices.Compact(dnsTags)...),
			image{tags: []string{profiles.EnforcerImage}, arch: arch, files: []imageFile{{"bin/netpol", netpol}}}.write(filepath.Join(dir, "netpol.tar")))
	})
}

type imageConfig struct {
	Architecture string `json:"architecture"`
	OS           string `json:"os"`
	Config       struct {
		User       string
		Entrypoint []string
		Cmd, Env   []string `json:",omitempty"`
	} `json:"config"`
	RootFS struct {
		Type    string   `json:"type"`
		DiffIDs []string `json:"diff_ids"`
	} `json:"rootfs"`
}

type imageManifest struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// WriteImage writes a Docker archive of an image that holds one static program.
func WriteImage(dir, tag, binary string) error {
	return writeProgram(dir, runtime.GOARCH, binary, tag)
}

func writeProgram(dir, arch, binary string, tags ...string) error {
	name := filepath.Base(binary)
	return image{tags: tags, arch: arch, user: "65532:65532", files: []imageFile{{name, binary}}}.write(filepath.Join(dir, name+".tar"))
}

// An image's entry point is its first file.
type image struct {
	tags       []string
	arch, user string
	files      []imageFile
}

type imageFile struct{ name, source string }

// write makes a Docker archive.
func (i image) write(path string) error {
	var layer bytes.Buffer
	tw := tar.NewWriter(&layer)
	for _, file := range i.files {
		data, err := os.ReadFile(file.source)
		if err != nil {
			return err
		}
		if err := addFile(tw, file.name, 0o755, data); err != nil {
			return err
		}
	}
	if err := tw.Close(); err != nil {
		return err
	}

	config := imageConfig{Architecture: i.arch, OS: "linux"}
	config.Config.User = i.user
	config.Config.Entrypoint = []string{"/" + i.files[0].name}
	config.RootFS.Type = "layers"
	config.RootFS.DiffIDs = []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer.Bytes()))}
	configJSON, err := json.Marshal(config)
	if err != nil {
		return err
	}
	manifestJSON, err := json.Marshal([]imageManifest{{Config: "config.json", RepoTags: i.tags, Layers: []string{"layer.tar"}}})
	if err != nil {
		return err
	}

	var archive bytes.Buffer
	tw = tar.NewWriter(&archive)
	if err := errors.Join(
		addFile(tw, "manifest.json", 0o644, manifestJSON),
		addFile(tw, "config.json", 0o644, configJSON),
		addFile(tw, "layer.tar", 0o644, layer.Bytes()),
		tw.Close(),
	); err != nil {
		return err
	}
	return os.WriteFile(path, archive.Bytes(), 0o644)
}
