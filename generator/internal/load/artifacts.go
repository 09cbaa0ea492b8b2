package load

import (
	_ "crypto/sha256" // package reference accepts only the digests whose hash is linked
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

func (l *loader) artifacts(v *spec.Value) spec.Artifacts {
	url, seed, offline := v.Get("url"), v.Get("seed"), v.Get("offline")
	a := spec.Artifacts{Offline: boolOr(offline, schema.DefaultOffline)}
	if a.Offline {
		a.OfflinePos = offline.Pos
	}
	switch {
	case given(seed):
		a.Seed, a.SeedPos = spec.Seed(seed.Text), seed.Pos
	case !given(url):
		a.Seed = schema.DefaultSeed
		if a.Offline && !refused(url) && !refused(seed) {
			l.Warn(offline.Pos, "with offline and no url, only a machine made from a baked template has its programs",
				"set artifacts.url or artifacts.seed: all, or write seed: firstboot if you use templates")
		}
	}
	for _, item := range items(v.Get("images")) {
		if name := l.image(item, a.Offline); name != "" {
			a.Images = append(a.Images, name)
		}
	}
	slices.Sort(a.Images)
	a.Images = slices.Compact(a.Images)
	return a
}

// image returns the name by which containerd knows an image, such as docker.io/library/nginx:1.29.
func (l *loader) image(v *spec.Value, offline bool) string {
	named, err := reference.ParseNormalizedNamed(v.Text)
	if err != nil {
		// The text is not shown if it could hold a login.
		what := quote(v.Text)
		if strings.Contains(v.Text, "@") && !strings.Contains(v.Text, "@sha") {
			what = "this"
		}
		l.Error(v.Pos, what+" is not the name of an image", "write it as registry.example.com/team/app:1.2, in lower case and without a scheme, perhaps with @sha256:DIGEST")
		return ""
	}
	digested, byDigest := named.(reference.Digested)
	if byDigest && digested.Digest().Algorithm() != "sha256" {
		l.Error(v.Pos, "the image's digest is not a SHA-256", "name it by a tag or by @sha256:DIGEST")
		return ""
	}
	name := reference.TagNameOnly(named).String()
	if offline && strings.HasSuffix(name, ":latest") {
		l.Warn(v.Pos, "pods pull the tag latest at every start, which offline nodes cannot", "use another tag, or give the pods imagePullPolicy: IfNotPresent")
	}
	return name
}
