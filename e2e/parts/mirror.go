package parts

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// A release says how a project publishes a program. In each string, VERSION
// and ARCH are replaced.
type release struct {
	program
	path      string // HOST/PATH of the download
	prefix    string // of the entries in the archive; empty for a bare binary
	checksums string // the checksum file beside it
	signed    bool   // the checksum file is PGP clear-signed
}

var (
	etcdRelease = release{
		program:   etcd,
		path:      "github.com/etcd-io/etcd/releases/download/vVERSION/etcd-vVERSION-linux-ARCH.tar.gz",
		prefix:    "etcd-vVERSION-linux-ARCH/",
		checksums: "SHA256SUMS",
	}
	containerdRelease = release{
		program:   containerd,
		path:      "github.com/containerd/containerd/releases/download/vVERSION/containerd-static-VERSION-linux-ARCH.tar.gz",
		prefix:    "bin/",
		checksums: "containerd-static-VERSION-linux-ARCH.tar.gz.sha256sum",
	}
	runcRelease = release{
		program:   runc,
		path:      "github.com/opencontainers/runc/releases/download/vVERSION/runc.ARCH",
		checksums: "runc.sha256sum",
		signed:    true,
	}
	cniRelease = release{
		program:   cni,
		path:      "github.com/containernetworking/plugins/releases/download/vVERSION/cni-plugins-linux-ARCH-vVERSION.tgz",
		prefix:    "./",
		checksums: "cni-plugins-linux-ARCH-vVERSION.tgz.sha256",
	}
)

// of returns the release with another build of its program.
func (r release) of(p program) release {
	r.program = p
	return r
}

// Mirror returns folders that together hold, under upstream's HOST/PATH, every
// download that a node of this Kubernetes release needs, with checksum files.
func Mirror(ctx context.Context, kubernetesVersion string) ([]string, error) {
	binaries, err := Kubernetes(ctx, kubernetesVersion)
	if err != nil {
		return nil, err
	}
	profile := Profile(kubernetesVersion)
	dirs, err := mirrorAll(ctx, etcdRelease.of(etcd.at(profile.Etcd)), containerdRelease.of(containerd.at(profile.Containerd)),
		runcRelease, cniRelease)
	if err != nil {
		return nil, err
	}
	dir, err := mirrorKubernetes(binaries, kubernetesVersion, runtime.GOARCH)
	return append(dirs, dir), err
}

func mirrorAll(ctx context.Context, releases ...release) (dirs []string, err error) {
	for _, r := range releases {
		binaries, err := r.build(ctx)
		if err != nil {
			return nil, err
		}
		dir, err := r.mirror(binaries)
		if err != nil {
			return nil, err
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}

func mirrorKubernetes(binaries, version, arch string) (string, error) {
	entries, err := os.ReadDir(binaries)
	if err != nil {
		return "", err
	}
	return cached("mirror-"+filepath.Base(binaries), func(dir string) error {
		for _, entry := range entries {
			name := entry.Name()
			path := filepath.Join(dir, kubernetesPath(version, arch, name))
			if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
				return err
			}
			if err := os.Link(filepath.Join(binaries, name), path); err != nil {
				return err
			}
			sum, err := digest(path)
			if err != nil {
				return err
			}
			if err := os.WriteFile(path+".sha256", []byte(sum), 0o644); err != nil {
				return err
			}
		}
		return nil
	})
}

// mirror lays out one download. The checksum file also lists the others, which are paths of files.
func (r release) mirror(binaries string, others ...string) (string, error) {
	version, err := r.version()
	if err != nil {
		return "", err
	}
	expand := strings.NewReplacer("VERSION", version, "ARCH", cmp.Or(r.arch, runtime.GOARCH)).Replace
	return cached("release-"+filepath.Base(binaries), func(dir string) error {
		path := filepath.Join(dir, expand(r.path))
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if err != nil {
			return err
		}
		if r.prefix == "" {
			err = os.Link(filepath.Join(binaries, r.name), path)
		} else {
			err = archive(path, expand(r.prefix), binaries)
		}
		if err != nil {
			return err
		}
		text := ""
		for _, file := range append(others, path) {
			sum, err := digest(file)
			if err != nil {
				return err
			}
			text += sum + "  " + filepath.Base(file) + "\n"
		}
		if r.signed {
			// Only the framing is upstream's: the lab has no key to sign with.
			text = "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n" + text +
				"-----BEGIN PGP SIGNATURE-----\n\ndW5zaWduZWQ=\n-----END PGP SIGNATURE-----\n"
		}
		return os.WriteFile(filepath.Join(filepath.Dir(path), expand(r.checksums)), []byte(text), 0o644)
	})
}

// archive writes the programs in a folder to a .tar.gz. It is stored, not
// compressed, since all the machines that unpack it share the host's cores.
func archive(path, prefix, folder string) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	defer f.Close()
	zw, err := gzip.NewWriterLevel(f, gzip.NoCompression)
	if err != nil {
		return err
	}
	tw := tar.NewWriter(zw)
	if err := tw.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: prefix, Mode: 0o755}); err != nil {
		return err
	}
	for _, e := range entries {
		data, err := os.ReadFile(filepath.Join(folder, e.Name()))
		if err != nil {
			return err
		}
		if err := addFile(tw, prefix+e.Name(), 0o755, data); err != nil {
			return err
		}
	}
	return errors.Join(tw.Close(), zw.Close(), f.Close())
}

func addFile(tw *tar.Writer, name string, mode int64, data []byte) error {
	if err := tw.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(data))}); err != nil {
		return err
	}
	_, err := tw.Write(data)
	return err
}

func digest(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, f); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
