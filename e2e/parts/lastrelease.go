package parts

import (
	"context"
	"os/exec"
	"path/filepath"
	"runtime"
)

// lastRelease is the commit of Rekindle's last release, and lastContainerd what that gave to
// PreviousKubernetesVersion.
const (
	lastRelease    = "96550ac"
	lastContainerd = "2.2.10"
)

const buildRelease = `mkdir source
git -C "$1" archive "$2" | tar -x -C source
make -C source build ARCHES="$3"
mv source/bin/rekindle .
rm -r source`

// LastRelease builds the last release's rekindle from the repository's history. It also returns the
// folders that a mirror needs beside those of Mirror, for the nodes of that release.
func LastRelease(ctx context.Context) (rekindle string, mirror []string, err error) {
	checkout, err := Checkout()
	if err != nil {
		return "", nil, err
	}
	dir, err := cached("rekindle-"+lastRelease, func(dir string) error {
		cmd := exec.CommandContext(ctx, "sh", "-ec", buildRelease, "sh", checkout, lastRelease, runtime.GOARCH)
		cmd.Dir = dir
		return run(cmd)
	})
	if err != nil {
		return "", nil, err
	}
	mirror, err = mirrorAll(ctx, containerdRelease.of(containerd.at(lastContainerd)))
	return filepath.Join(dir, "rekindle"), mirror, err
}
