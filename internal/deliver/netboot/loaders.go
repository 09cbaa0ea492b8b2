package netboot

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/deliver/pxe"
)

// packageDirs are where distributions install iPXE.
var packageDirs = []string{"/usr/lib/ipxe", "/usr/share/ipxe"}

// loaderNames holds each build's name in iPXE's archive, and then its names in packages, best first.
var loaderNames = map[pxe.Loader][]string{
	pxe.BIOS:      {"i386/undionly.kpxe", "undionly.kpxe"},
	pxe.UEFIAMD64: {"x86_64/snponly.efi", "snponly.efi", "ipxe-snponly-x86_64.efi", "ipxe.efi", "ipxe-x86_64.efi", "ipxe-amd64.efi"},
	pxe.UEFIARM64: {"arm64/snponly.efi", "arm64-efi/snponly.efi", "ipxe-arm64.efi"},
}

// Loader returns a build of iPXE: from IPXEDir if that is set, else the fetched one, else the host's.
func (s *Server) Loader(loader pxe.Loader) ([]byte, error) {
	dirs := []string{s.IPXEDir}
	if s.IPXEDir == "" {
		dirs = packageDirs
		if archive, err := s.Folder.artifact(mirrored(loaderArchive)); err == nil {
			defer archive.Close()
			programs, err := s.loaders.of(archive, func() (map[pxe.Loader][]byte, error) { return unpackLoaders(archive) })
			if err != nil {
				return nil, fmt.Errorf("reading %s: %w; run `rekindle fetch`", archive.Name(), err)
			}
			if programs[loader] != nil {
				return programs[loader], nil
			}
		}
	}
	for _, dir := range dirs {
		for _, name := range loaderNames[loader] {
			if program, err := os.ReadFile(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
				return program, err
			}
		}
	}
	return nil, fmt.Errorf("iPXE's %s is not in %s; run `rekindle fetch`, install this host's ipxe package, or name a folder with --ipxe",
		loaderNames[loader][1], strings.Join(dirs, " or "))
}

func unpackLoaders(archive io.Reader) (map[pxe.Loader][]byte, error) {
	plain, err := gzip.NewReader(archive)
	if err != nil {
		return nil, err
	}
	programs := map[pxe.Loader][]byte{}
	for members := tar.NewReader(plain); ; {
		member, err := members.Next()
		if errors.Is(err, io.EOF) {
			return programs, nil
		} else if err != nil {
			return nil, err
		}
		for loader, names := range loaderNames {
			if member.Typeflag == tar.TypeReg && strings.HasSuffix(member.Name, "/"+names[0]) {
				if programs[loader], err = io.ReadAll(members); err != nil {
					return nil, err
				}
			}
		}
	}
}
