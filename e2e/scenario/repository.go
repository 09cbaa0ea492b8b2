package scenario

import (
	"net/http"
	"os/exec"
	"sync/atomic"
)

// RepositoryAddress is where the lab's package repository listens.
const RepositoryAddress = "192.0.2.1:8091"

// makePackages builds a package for each argument, which depends on the one before it. Each has a
// program and a config file of its name, and its script writes /var/lib/NAME.configured.
const makePackages = `before=
for name; do
	mkdir -p "$name/DEBIAN" "$name/usr/bin" "$name/etc"
	printf '#!/bin/sh\necho this is %s\n' "$name" >"$name/usr/bin/$name"
	echo packaged >"$name/etc/$name.conf"
	echo "/etc/$name.conf" >"$name/DEBIAN/conffiles"
	printf '#!/bin/sh\ntouch /var/lib/%s.configured\n' "$name" >"$name/DEBIAN/postinst"
	chmod -R a+rX "$name"
	chmod 755 "$name/usr/bin/$name" "$name/DEBIAN/postinst"
	printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: The lab <lab@lab.invalid>\n%bDescription: a test\n' \
		"$name" "${before:+Depends: $before\n}" >"$name/DEBIAN/control"
	dpkg-deb --build -Zgzip "$name" "$name.deb" >/dev/null
	cat "$name/DEBIAN/control"
	printf 'Filename: ./%s.deb\nSize: %s\nSHA256: %.64s\n\n' "$name" "$(wc -c <"$name.deb")" "$(sha256sum <"$name.deb")"
	before=$name
done >Packages`

// A Repository serves Debian packages until the test ends. apt finds it by "deb [trusted=yes] URL ./".
type Repository struct {
	// Down makes it answer 503.
	Down atomic.Bool
}

// Repository starts one at RepositoryAddress, with a package of each name. Each depends on the one before.
func (c *Cluster) Repository(names ...string) *Repository {
	c.T.Helper()
	cmd := exec.CommandContext(c.T.Context(), "sh", append([]string{"-ec", makePackages, "sh"}, names...)...)
	cmd.Dir = c.T.TempDir()
	if r := c.result(cmd); r.Exit != 0 {
		c.T.Fatalf("making the packages: %s", r)
	}
	listener, err := c.Lab.Listen(8091)
	c.Must(err)
	repository, files := new(Repository), http.FileServer(http.Dir(cmd.Dir))
	c.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if repository.Down.Load() {
			http.Error(w, "down for maintenance", http.StatusServiceUnavailable)
			return
		}
		files.ServeHTTP(w, r)
	}))
	return repository
}
