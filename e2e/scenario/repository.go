package scenario

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
)

// RepositoryAddress is where the lab's package repository listens.
const RepositoryAddress = "192.0.2.1:8091"

// makePackage takes a name, a version, what it depends on and a script. The package has a program and a config file of its name, and
// writes its version to /var/lib/NAME.configured before it runs the script.
const makePackage = `name=$1
mkdir -p "$name/DEBIAN" "$name/usr/bin" "$name/etc"
printf '#!/bin/sh\necho this is %s\n' "$name" >"$name/usr/bin/$name"
echo packaged >"$name/etc/$name.conf"
echo "/etc/$name.conf" >"$name/DEBIAN/conffiles"
printf '#!/bin/sh\necho %s >/var/lib/%s.configured\n%s\n' "$2" "$name" "$4" >"$name/DEBIAN/postinst"
chmod -R a+rX "$name"
chmod 755 "$name/usr/bin/$name" "$name/DEBIAN/postinst"
printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: The lab <lab@lab.invalid>\n%bDescription: a test\n' \
	"$name" "$2" "${3:+Depends: $3\n}" >"$name/DEBIAN/control"
dpkg-deb --build -Zgzip "$name" "$name.deb"
`

const makeIndex = `for deb in *.deb; do
	dpkg-deb --field "$deb"
	printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n\n' "$deb" "$(wc -c <"$deb")" "$(sha256sum <"$deb")"
done >Packages.new
mv Packages.new Packages`

// A Repository serves Debian packages until the test ends. apt finds it by "deb [trusted=yes] URL ./".
type Repository struct {
	// Down makes it answer 503.
	Down atomic.Bool
	dir  string
}

// A Package is one that the lab makes. Script runs as it is installed.
type Package struct {
	Name            string
	Version         int
	Depends, Script string
}

// Repository starts one at RepositoryAddress, with version 1 of a package of each name. Each depends on the one before.
func (c *Cluster) Repository(names ...string) *Repository {
	c.T.Helper()
	repository, before := &Repository{dir: c.T.TempDir()}, ""
	for _, name := range names {
		c.Publish(repository, Package{Name: name, Version: 1, Depends: before})
		before = name
	}
	listener, err := c.Lab.Listen(8091)
	c.Must(err)
	files := http.FileServer(http.Dir(repository.dir))
	c.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if repository.Down.Load() {
			http.Error(w, "down for maintenance", http.StatusServiceUnavailable)
			return
		}
		r.Header.Del("If-Modified-Since") // which counts whole seconds
		files.ServeHTTP(w, r)
	}))
	return repository
}

// Publish adds a package, in place of any other version of it. The files are others' packages, to add with it.
func (c *Cluster) Publish(r *Repository, p Package, files ...string) {
	c.T.Helper()
	for _, file := range files {
		c.Must(os.Symlink(file, filepath.Join(r.dir, filepath.Base(file))))
	}
	cmd := exec.CommandContext(c.T.Context(), "sh", "-ec", makePackage+makeIndex, "sh", p.Name, fmt.Sprint(p.Version), p.Depends, p.Script)
	cmd.Dir = r.dir
	if result := c.result(cmd); result.Exit != 0 {
		c.T.Fatalf("making the package: %s", result)
	}
}
