// Package netboot installs machines over the network: it knows which files each OS boots from, and
// serves them over HTTP with iPXE's scripts and the configs of armed machines.
package netboot

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/profiles"
)

const (
	flatcar      = "flatcar"
	fedoraCoreOS = "fedora-coreos"
)

// loaderArchive is iPXE's own build for network boot, of every architecture.
const loaderArchive = "https://github.com/ipxe/ipxe/releases/download/v2.0.0/ipxeboot.tar.gz"

// File is an upstream file that a netboot needs. Some have no published checksum.
type File struct {
	URL string
	// SHA256, in hex, is set if the listing that named the file gave it.
	SHA256 string
	// ChecksumURL lists the file under the name Entry, in one of three forms: "HEX  ENTRY" (or
	// "*ENTRY"), "SHA256 (ENTRY) = HEX" and "ENTRY = sha256:HEX". The digest is SHA-256 or SHA-512.
	// Flatcar's lists hold its MD5 and SHA-1 too.
	ChecksumURL, Entry string
	// Own marks a file of the node key image. The cluster file pins it, and it is kept by SHA256 alone,
	// since its URL may hold a secret.
	Own bool
}

// name returns the file's path among the artifacts.
func (f File) name() string {
	if f.Own {
		return "sha256/" + f.SHA256
	}
	return mirrored(f.URL)
}

// Getter reads a small upstream listing, whose content changes with each release.
type Getter = func(ctx context.Context, url string) ([]byte, error)

// release is one version of an OS for one architecture.
type release struct {
	version        string
	kernel, initrd File
	// payload is what gets written to the disk: an image, or Fedora CoreOS's root file system.
	payload File
	// signature is the payload's, if the OS's installer asks for one.
	signature File
}

func (r release) files() []File {
	return slices.DeleteFunc([]File{r.kernel, r.initrd, r.payload, r.signature}, func(f File) bool { return f == File{} })
}

// Files lists what installing an OS needs: the kernel, the initrd, the payload, and its signature if
// it has one.
func Files(ctx context.Context, system generator.System, get Getter) ([]File, error) {
	r, err := resolve(ctx, system, get)
	return r.files(), err
}

// Loaders lists the files that hold iPXE for an architecture.
func Loaders(string) []File { return []File{{URL: loaderArchive}} }

// resolve puts the user's own files in place of the distribution's.
func resolve(ctx context.Context, s generator.System, get Getter) (r release, err error) {
	var none generator.ImageFile
	if s.Image.Disk == none || s.Image.Kernel == none {
		if r, err = resolveStock(ctx, s.OS, s.Version, s.Arch, get); err != nil {
			return r, err
		}
	}
	replace := func(file *File, own generator.ImageFile) {
		if own != none {
			*file = File{URL: own.URL, SHA256: own.SHA256, Own: true}
		}
	}
	replace(&r.kernel, s.Image.Kernel)
	replace(&r.initrd, s.Image.Initrd)
	if replace(&r.payload, s.Image.Disk); r.payload.Own {
		r.version = fmt.Sprintf("(your image %.12s)", r.payload.SHA256)
	}
	return r, nil
}

func resolveStock(ctx context.Context, os, version, arch string, get Getter) (release, error) {
	profile, ok := profiles.LookupOS(os)
	if !ok {
		return release{}, fmt.Errorf("no way to install %s is known", os)
	}
	known, ok := profile.LookupVersion(version)
	switch {
	case !ok && profile.UsesIgnition():
		return release{}, fmt.Errorf("%s has no release %q; set osVersion to %s", os, version, profile.VersionChoices())
	case !ok:
		return release{}, fmt.Errorf("no image of %s %s is known; set osVersion to %s", os, version, profile.VersionChoices())
	case os == flatcar:
		return resolveFlatcar(ctx, known.Name, known.Number, arch, get)
	case os == fedoraCoreOS:
		return resolveCoreOS(ctx, known.Name, known.Number, arch, get)
	}
	r, err := resolveCloudImage(os, known, arch)
	r.version = known.Number
	return r, err
}

var flatcarCurrent = regexp.MustCompile(`(?m)^FLATCAR_VERSION=(\d+\.\d+\.\d+)\r?$`)

// resolveFlatcar takes the channel's latest release if version is empty.
func resolveFlatcar(ctx context.Context, channel, version, arch string, get Getter) (release, error) {
	board := "https://" + channel + ".release.flatcar-linux.net/" + arch + "-usr/"
	if version == "" {
		listing := board + "current/version.txt"
		text, err := get(ctx, listing)
		if err != nil {
			return release{}, err
		}
		current := flatcarCurrent.FindSubmatch(text)
		if current == nil {
			return release{}, fmt.Errorf("%s names no version", listing)
		}
		version = string(current[1])
	}
	file := func(name string) File {
		url := board + version + "/" + name
		return File{URL: url, ChecksumURL: url + ".DIGESTS", Entry: name}
	}
	image := file("flatcar_production_image.bin.bz2")
	return release{
		version: version, kernel: file("flatcar_production_pxe.vmlinuz"), initrd: file("flatcar_production_pxe_image.cpio.gz"),
		payload: image, signature: File{URL: image.URL + ".sig"},
	}, nil
}

// coreOSListing is a stream's metadata, which fills Artifacts, or one release's, which fills Media.
type coreOSListing struct {
	Architectures map[string]struct {
		Artifacts struct {
			Metal struct {
				Release string
				Formats struct{ PXE coreOSFiles }
			}
		}
		Media struct {
			Metal struct{ Artifacts struct{ PXE coreOSFiles } }
		}
	}
}

type coreOSFiles struct {
	Kernel, Initramfs, Rootfs struct{ Location, SHA256 string }
}

// plainURL has nothing that an iPXE script or a kernel's command line would take for syntax.
var plainURL = regexp.MustCompile(`^https://[a-z0-9][a-z0-9.-]*(/[\w][\w.+~-]*)+$`)

// resolveCoreOS takes the stream's latest release if version is empty.
func resolveCoreOS(ctx context.Context, stream, version, arch string, get Getter) (release, error) {
	fixed := version != ""
	const builds = "https://builds.coreos.fedoraproject.org/"
	url := builds + "streams/" + stream + ".json"
	if fixed {
		url = builds + "prod/streams/" + stream + "/builds/" + version + "/release.json"
	}
	text, err := get(ctx, url)
	if err != nil {
		return release{}, err
	}
	var listing coreOSListing
	if err := json.Unmarshal(text, &listing); err != nil {
		return release{}, fmt.Errorf("reading %s: %w", url, err)
	}
	build := listing.Architectures[strings.NewReplacer("amd64", "x86_64", "arm64", "aarch64").Replace(arch)]
	pxe := build.Media.Metal.Artifacts.PXE
	if !fixed {
		pxe, version = build.Artifacts.Metal.Formats.PXE, build.Artifacts.Metal.Release
	}
	r := release{
		version: version,
		kernel:  File{URL: pxe.Kernel.Location, SHA256: pxe.Kernel.SHA256},
		initrd:  File{URL: pxe.Initramfs.Location, SHA256: pxe.Initramfs.SHA256},
		payload: File{URL: pxe.Rootfs.Location, SHA256: pxe.Rootfs.SHA256},
	}
	for _, f := range []File{r.kernel, r.initrd, r.payload} {
		if !plainURL.MatchString(f.URL) {
			return release{}, fmt.Errorf("%s lists no usable netboot files for %s", url, arch)
		}
	}
	return r, nil
}
