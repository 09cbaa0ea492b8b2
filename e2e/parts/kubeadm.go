package parts

import (
	"context"
	"debug/elf"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Kubeadm returns a file-system layer with all that kubeadm needs, made of the programs that
// Rekindle's nodes run: binaries in /opt/bin and /opt/cni/bin, and in ImagesDir an archive of each
// control-plane image, tagged as OldKubernetesVersion.
func Kubeadm(ctx context.Context) (string, error) {
	published, err := Kubernetes(ctx, OldKubernetesVersion)
	if err != nil {
		return "", err
	}
	name := "kubeadm-" + OldKubernetesVersion
	built := map[string]string{}
	profile := Profile(OldKubernetesVersion)
	for _, p := range []program{etcd.at(profile.Etcd), containerd.at(profile.Containerd), runc, cni} {
		if built[p.name], err = p.build(ctx); err != nil {
			return "", err
		}
		name += "-" + filepath.Base(built[p.name])
	}
	return cached(name, func(dir string) error {
		for from, to := range map[string]string{
			published: "opt/bin", built[etcd.name]: "opt/bin", built[containerd.name]: "opt/bin", built[runc.name]: "opt/bin",
			built[cni.name]: "opt/cni/bin",
		} {
			if err := linkAll(from, filepath.Join(dir, to)); err != nil {
				return err
			}
		}
		if err := os.MkdirAll(filepath.Join(dir, ImagesDir), 0o755); err != nil {
			return err
		}
		for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
			files, err := withLoader(imageFile{"usr/local/bin/" + name, filepath.Join(dir, "opt/bin", name)})
			if err != nil {
				return err
			}
			image := image{tags: []string{"registry.k8s.io/" + name + ":v" + OldKubernetesVersion}, arch: runtime.GOARCH, user: "0", files: files}
			if err := image.write(filepath.Join(dir, ImagesDir, name+".tar")); err != nil {
				return err
			}
		}
		return nil
	})
}

func linkAll(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	for _, e := range entries {
		if err := os.Link(filepath.Join(from, e.Name()), filepath.Join(to, e.Name())); err != nil {
			return err
		}
	}
	return nil
}

// withLoader adds the host's dynamic loader if the program names one, as conda-forge's builds do.
func withLoader(program imageFile) ([]imageFile, error) {
	f, err := elf.Open(program.source)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	section := f.Section(".interp")
	if section == nil {
		return []imageFile{program}, nil
	}
	path, err := io.ReadAll(section.Open())
	loader := strings.TrimRight(string(path), "\x00")
	return []imageFile{program, {strings.TrimPrefix(loader, "/"), loader}}, err
}
