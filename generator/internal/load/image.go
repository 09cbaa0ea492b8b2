package load

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

var sha256Form = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (l *loader) ownImage(v *spec.Value) spec.Image {
	if kernel, initrd := v.Get("kernel"), v.Get("initrd"); (kernel == nil) != (initrd == nil) {
		l.Error(v.Pos, "an initrd holds the drivers of one kernel, and image has only one of the two", "give both kernel and initrd, or neither")
	}
	return spec.Image{Disk: l.imageFile(v.Get("disk")), Kernel: l.imageFile(v.Get("kernel")), Initrd: l.imageFile(v.Get("initrd"))}
}

// imageFile never shows the URL, which may hold a password or a signature.
func (l *loader) imageFile(v *spec.Value) spec.ImageFile {
	from, digest := v.Get("url"), v.Get("sha256")
	if !given(from) || !given(digest) {
		return spec.ImageFile{}
	}
	file := spec.ImageFile{URL: from.Text, SHA256: strings.TrimPrefix(strings.ToLower(digest.Text), "sha256:")}
	if parsed, err := url.Parse(file.URL); err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
		l.Error(from.Pos, "this is not an HTTP or HTTPS URL", "write it as https://images.example.com/node.qcow2")
	}
	if !sha256Form.MatchString(file.SHA256) {
		l.Error(digest.Pos, quote(digest.Text)+" is not a SHA-256 digest", "give the 64 digits that sha256sum prints for the file")
	}
	return file
}

func (l *loader) checkImage(e *entry) {
	switch {
	case e.Image == spec.Image{}:
	case e.OS.UsesIgnition():
		l.Error(e.At("image"), fmt.Sprintf("%s is installed by its own installer, which takes no other image", e.OS),
			"choose a release with osVersion; if image is in defaults, give these nodes image: {}")
	case e.Install == nil && e.value.Get("image") != nil:
		l.Warn(e.At("image"), "only a netboot uses image, and the node has no disk to install to", "set its install key")
	}
}
