// Package carried finds the firstboot binaries that rekindle hands to nodes.
package carried

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"debug/buildinfo"
	"debug/elf"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
)

//go:embed all:bin
var embedded embed.FS

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// Firstboot returns firstboot for Linux on an architecture: the one built into this program, or
// else firstboot-linux-ARCH, linux_ARCH/firstboot or firstboot in this program's folder. The second
// is where `go install` puts a program for another system.
func Firstboot(arch string) ([]byte, error) { return find(embedded, os.Executable, arch) }

func find(carried fs.FS, executable func() (string, error), arch string) ([]byte, error) {
	name := "firstboot-linux-" + arch
	if packed, err := fs.ReadFile(carried, "bin/"+name+".gz"); err == nil {
		binary, err := unpack(packed)
		if err == nil {
			err = check(binary, arch)
		}
		if err != nil {
			return nil, fmt.Errorf("the firstboot for %s that this rekindle carries is unusable: %w; build it again with `make build`", arch, err)
		}
		return binary, nil
	}

	self, err := executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err != nil {
		return nil, fmt.Errorf("looking for firstboot beside rekindle: %w", err)
	}
	dir := filepath.Dir(self)
	remedy := fmt.Sprintf("build rekindle with `make build`, or run the `go install` that made it again with CGO_ENABLED=0 GOOS=linux GOARCH=%s", arch)
	// A firstboot for this computer must not hide the one for the nodes, so it comes last.
	for _, path := range []string{filepath.Join(dir, name), filepath.Join(dir, "linux_"+arch, "firstboot"), filepath.Join(dir, "firstboot")} {
		binary, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = cmp.Or(check(binary, arch), checkOrigin(binary))
		}
		if err != nil {
			return nil, fmt.Errorf("%s cannot run on the %s nodes: %w; %s", path, arch, err, remedy)
		}
		return binary, nil
	}
	return nil, fmt.Errorf("this rekindle carries no firstboot for %s, and there is none in %s; %s", arch, dir, remedy)
}

func unpack(packed []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

// check finds on the laptop what would otherwise be "exec format error" on a machine's console.
func check(binary []byte, arch string) error {
	f, err := elf.NewFile(bytes.NewReader(binary))
	switch {
	case err != nil, f.OSABI != elf.ELFOSABI_NONE && f.OSABI != elf.ELFOSABI_LINUX:
		return errors.New("it is not a Linux program")
	case f.Machine != machines[arch] || f.Class != elf.ELFCLASS64:
		return fmt.Errorf("it is built for another processor (%s)", f.Machine)
	case slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }):
		return errors.New("it is linked dynamically, and the nodes' libraries may differ")
	}
	return nil
}

// checkOrigin refuses another program of that name, and the firstboot of another release, which
// would pass over what it does not know in a plan. A build that does not say what it is passes.
func checkOrigin(binary []byte) error {
	own, stamped := debug.ReadBuildInfo()
	found, err := buildinfo.Read(bytes.NewReader(binary))
	if !stamped || err != nil {
		return nil
	}
	return sameOrigin(own.Main, found)
}

func sameOrigin(own debug.Module, found *debug.BuildInfo) error {
	known := func(version string) bool { return version != "" && version != "(devel)" }
	switch {
	case own.Path != "" && found.Main.Path != "" && found.Path != own.Path+"/cmd/firstboot":
		return fmt.Errorf("it is another program (%s)", found.Path)
	case known(own.Version) && known(found.Main.Version) && found.Main.Version != own.Version:
		return fmt.Errorf("it is of version %s, and this rekindle of %s", found.Main.Version, own.Version)
	}
	return nil
}
