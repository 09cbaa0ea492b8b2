package fetch

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/rekindle-k8s/rekindle/generator"
)

const (
	dockerHub, dockerHubHost = "docker.io", "registry-1.docker.io"

	manifestTypes = oci.MediaTypeImageIndex + ", " + oci.MediaTypeImageManifest +
		", application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json"
)

// repository is an image's repository on its registry or on a mirror.
type repository struct {
	*run
	// base ends with the repository's name, and query tells a mirror which registry is meant.
	base, query string
}

// repositories returns the places that a node's containerd would try, in the same order.
func (r *run) repositories(named reference.Named) []repository {
	host, path := reference.Domain(named), reference.Path(named)
	mirrors := r.Supplies.Registries[host].Mirrors
	if len(mirrors) == 0 {
		mirrors = r.Supplies.Registries["_default"].Mirrors
	}
	var all []repository
	for _, mirror := range mirrors {
		if parsed, err := url.Parse(mirror); err != nil || !strings.Contains(parsed.Path+"/", "/v2/") {
			mirror += "/v2"
		}
		all = append(all, repository{r, mirror + "/" + path, "?ns=" + url.QueryEscape(host)})
	}
	if host == dockerHub {
		host = dockerHubHost
	}
	return append(all, repository{r, "https://" + host + "/v2/" + path, ""})
}

// login goes by the host that is called, so a registry's password never goes to its mirrors.
func (r *run) login(ctx context.Context, host string) (auth.Credential, error) {
	declared := r.Supplies.Registries[host]
	if host == dockerHubHost && declared.Username == "" {
		declared = r.Supplies.Registries[dockerHub]
	}
	if declared.Username != "" || r.Logins == nil {
		return auth.Credential{Username: declared.Username, Password: declared.Password}, nil
	}
	found, err := r.Logins(ctx, host)
	if err != nil { // a public image needs none
		r.progress.say("going on without Docker's login for " + host + ", which cannot be read")
		return auth.EmptyCredential, nil
	}
	return found, nil
}

// inTurn calls f for each repository until one works. Its error says what was wrong with each.
func inTurn(repositories []repository, f func(repository) error) error {
	var failures []string
	for _, repo := range repositories {
		err := f(repo)
		if _, final := errors.AsType[unusableError](err); err == nil || final {
			return err
		}
		if errors.Is(err, statusError(http.StatusUnauthorized)) || errors.Is(err, statusError(http.StatusForbidden)) {
			err = fmt.Errorf("%w (check the name, and the host's login under registries or with `docker login`)", err)
		}
		failures = append(failures, err.Error())
	}
	return errors.New(strings.Join(failures, "; "))
}

// unusableError is a fault of the image itself, which would be the same in every repository.
type unusableError struct{ error }

func (repo repository) at(kind, name string) source {
	s := source{client: repo.registry, url: repo.base + "/" + kind + "/" + name + repo.query}
	if kind == "manifests" {
		s.accept = manifestTypes
	}
	return s
}

// resolve asks what a tag stands for, with a request that registries do not count as a pull.
func (repo repository) resolve(ctx context.Context, tag string) (d digest.Digest, err error) {
	from := repo.at("manifests", tag)
	from.method = http.MethodHead
	err = repo.retry(ctx, from, 1, func() (bool, error) {
		return false, from.ask(ctx, 0, func(resp *http.Response, _ io.Reader) error {
			d = digest.Digest(resp.Header.Get("Docker-Content-Digest"))
			return nil
		})
	})
	if err != nil || d.Validate() == nil && d.Algorithm() == digest.SHA256 {
		return d, err
	}
	m, err := repo.manifest(ctx, tag)
	return m.self.Digest, err
}

// manifest is an index, which has Manifests, or an image, which has a Config. Docker's and OCI's
// have the same fields.
type manifest struct {
	MediaType string           `json:"mediaType"`
	Manifests []oci.Descriptor `json:"manifests"`
	Config    oci.Descriptor   `json:"config"`
	Layers    []oci.Descriptor `json:"layers"`

	self    oci.Descriptor
	content []byte
}

// manifest describes the manifest by its content alone, so that every mirror gives the same archive.
func (repo repository) manifest(ctx context.Context, tagOrDigest string) (m manifest, err error) {
	from := repo.at("manifests", tagOrDigest)
	if m.content, err = repo.small(ctx, from, tries); err != nil {
		return manifest{}, err
	}
	m.self = oci.Descriptor{Digest: digest.FromBytes(m.content), Size: int64(len(m.content))}
	if want, err := digest.Parse(tagOrDigest); err == nil {
		if got := want.Algorithm().FromBytes(m.content); got != want {
			return manifest{}, fmt.Errorf("%s: %w", from, &corruptError{want, got})
		}
		m.self.Digest = want
	}
	if json.Unmarshal(m.content, &m) != nil || m.Manifests == nil && m.Config.Digest == "" {
		return manifest{}, fmt.Errorf("%s is not the manifest of an OCI or Docker image of schema 2", from)
	}
	switch m.self.MediaType = m.MediaType; {
	case m.MediaType != "":
	case m.Manifests != nil:
		m.self.MediaType = oci.MediaTypeImageIndex
	default:
		m.self.MediaType = oci.MediaTypeImageManifest
	}
	return m, nil
}

// DockerLogins returns what `docker login` has stored for a host, in its file or with its helper.
func DockerLogins(ctx context.Context, host string) (auth.Credential, error) {
	stored, err := credentials.NewStoreFromDocker(credentials.StoreOptions{})
	if err != nil {
		return auth.EmptyCredential, err
	}
	return credentials.Credential(stored)(ctx, host)
}

// byHost sends the requests for some hosts another way.
type byHost struct {
	usual, unverified http.RoundTripper
	registries        map[string]generator.Registry
}

func (t byHost) RoundTrip(req *http.Request) (*http.Response, error) {
	if t.registries[strings.ToLower(req.URL.Host)].SkipVerify {
		return t.unverified.RoundTrip(req)
	}
	return t.usual.RoundTrip(req)
}

// registryTransport takes any certificate from the hosts that nodes take any from.
func (r *run) registryTransport() http.RoundTripper {
	unverified := http.DefaultTransport.(*http.Transport).Clone()
	unverified.TLSClientConfig, unverified.DisableCompression = &tls.Config{InsecureSkipVerify: true}, true
	return byHost{r.Transport, unverified, r.Supplies.Registries}
}
