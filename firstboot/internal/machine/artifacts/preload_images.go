package artifacts

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// storeOnly is the config of a containerd that only fills its store. The plugins left out would
// look at this machine's network and devices, or write outside the template.
const storeOnly = `version = 3
imports = []
disabled_plugins = [
  "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime",
  "io.containerd.internal.v1.opt", "io.containerd.nri.v1.nri",
  "io.containerd.snapshotter.v1.native", "io.containerd.snapshotter.v1.erofs", "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.zfs", "io.containerd.snapshotter.v1.blockfile",
]
`

// bakeImages imports and unpacks the cluster's images, and the archives that the template holds.
func (p Preload) bakeImages(ctx context.Context, from *sources, t plan.Template) error {
	archives, err := dropped(p.Root, plan.ImagesDir)
	if err != nil {
		return err
	}
	if len(t.Images) == 0 {
		p.say("the cluster's own images are not baked, since `rekindle fetch` had pinned none when the configs were generated")
	}
	// The archives are kept too: a node that mounts a disk over containerd's data needs them.
	for _, image := range t.Images {
		a := imageArchive{path: filepath.Join(from.cache, image.SHA256), key: image.Name, version: image.SHA256}
		if archives = append(archives, a); Intact(a.path, image.SHA256) {
			continue
		}
		p.say("copying %s", image.Name)
		if err := from.save(ctx, image.SHA256, a.path); err != nil {
			return fmt.Errorf("copying %s: %w; run `rekindle fetch`", image.Name, err)
		}
	}
	store := &imageStore{ctr: p.at(t.BinDir + "/ctr"), root: p.at(containerdRoot), unpack: true}
	switch archives = store.lacking(archives); {
	case len(archives) == 0:
		return nil
	case t.Arch != runtime.GOARCH:
		p.say("this machine cannot run containerd for %s, so each node will import the images at its first boot", t.Arch)
		return nil
	case p.Root == "/" && answers(ctx, containerdSocket):
		return errors.New("the image's own containerd is running and holds " + containerdRoot + "; run `systemctl stop containerd`, then this again")
	}
	stop, err := store.start(ctx, p.at(t.BinDir+"/containerd"))
	if err != nil {
		return err
	}
	defer stop()
	for _, a := range archives {
		p.say("importing %s", a.key)
		err := store.add(ctx, a)
		if err != nil && store.unpack {
			// Unpacking takes the right to mount, which an image builder's container may lack.
			unpacking := err
			store.unpack = false
			if err = store.add(ctx, a); err == nil {
				p.say("images cannot be unpacked here, so each node will unpack them on first use: %v", unpacking)
			}
		}
		if err != nil {
			return fmt.Errorf("importing %s: %w", a.key, err)
		}
	}
	return nil
}

func answers(ctx context.Context, socket string) bool {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// start runs a containerd on the store's data, with a socket of its own.
func (s *imageStore) start(ctx context.Context, program string) (stop func(), err error) {
	scratch, err := os.MkdirTemp("", "preload")
	if err != nil {
		return nil, err
	}
	config := filepath.Join(scratch, "config.toml")
	s.socket = filepath.Join(scratch, "socket")
	running, cancel := context.WithCancel(ctx)
	cmd := exec.CommandContext(running, program, "--config="+config, "--root="+s.root, "--state="+scratch, "--address="+s.socket, "--log-level=error")
	var said bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &said, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	ended := make(chan error, 1)
	if err := os.WriteFile(config, []byte(storeOnly), 0o600); err != nil {
		ended <- err
	} else {
		go func() { ended <- cmd.Run() }()
	}
	stop = func() {
		cancel()
		err = <-ended
		// Clones must not share the ID that containerd gives itself.
		_ = os.Remove(filepath.Join(s.root, "io.containerd.grpc.v1.introspection", "uuid"))
		_ = os.RemoveAll(scratch)
	}
	for deadline := time.Now().Add(time.Minute); !answers(ctx, s.socket); {
		if len(ended) > 0 || time.Now().After(deadline) || !live.Pause(ctx, 50*time.Millisecond, nil) {
			stop()
			return nil, fmt.Errorf("starting containerd to import the images: %w: %s", err, bytes.TrimSpace(said.Bytes()))
		}
	}
	return stop, nil
}
