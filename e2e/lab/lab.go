// Package lab runs clusters on one Linux host. A machine is systemd under runc,
// configured by the real cloud-init or Ignition; the network is a switch in a
// namespace with no route out. It needs root. See docs/lab.md.
package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/rekindle-k8s/rekindle/e2e/parts"
)

// A Lab is one switch, its artifact server and the machines plugged into it.
// Labs do not see each other.
type Lab struct {
	// Artifacts is the HTTP server at ArtifactsURL.
	Artifacts *ArtifactServer

	name  string
	dir   string
	kit   kit
	lock  *os.File
	alive io.Closer // closing it, or dying, cuts every machine's power

	mu       sync.Mutex
	machines []*Machine
	vms      []*VM
	rules    int
	dhcp     *exec.Cmd
	leases   map[string]string // by MAC, in dnsmasq's syntax
	using    []*os.File        // locks that keep templates from being pruned
}

// kit holds the paths of the parts that machines are made from.
type kit struct{ runc, ignition, root, images string }

func assemble(ctx context.Context) (k kit, err error) {
	if os.Geteuid() != 0 {
		return k, errors.New("the lab needs root, to make namespaces and mounts")
	}
	if err = parts.Install(ctx, "iproute2", "nftables", "dnsmasq-base", "util-linux", "passwd"); err != nil {
		return k, err
	}
	if k.root, err = parts.Root(ctx); err != nil {
		return k, err
	}
	if k.runc, err = parts.Runc(ctx); err != nil {
		return k, err
	}
	if k.ignition, err = parts.Ignition(ctx); err != nil {
		return k, err
	}
	k.images, err = parts.Images(ctx)
	return k, err
}

// Prepare makes the parts that most labs need. Open does so too; calling Prepare
// first keeps a cold build out of a scenario's time.
func Prepare(ctx context.Context) error {
	if _, err := assemble(ctx); err != nil {
		return err
	}
	_, err := parts.Mirror(ctx, parts.KubernetesVersion)
	return err
}

// Open makes an empty lab, after removing what labs that were killed left behind.
func Open(ctx context.Context, name string) (*Lab, error) {
	k, err := assemble(ctx)
	if err != nil {
		return nil, err
	}
	if err := Sweep(ctx); err != nil {
		return nil, err
	}
	dir, err := Dir(name)
	if err != nil {
		return nil, err
	}
	l := &Lab{name: name, dir: dir, kit: k, leases: map[string]string{}}
	if l.lock, err = claim(dir); err != nil {
		return nil, fmt.Errorf("lab %s: %w", name, err)
	}
	if err := l.start(ctx); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Lab) start(ctx context.Context) error {
	if err := os.Mkdir(l.dir, 0o700); err != nil {
		return err
	}
	if err := l.startReaper(); err != nil {
		return err
	}
	if err := l.makeSwitch(ctx); err != nil {
		return err
	}
	return l.serveArtifacts()
}

// startReaper leaves a process behind that stops the machines if this one is
// killed, as by a test's timeout. Their files wait for the next Sweep.
func (l *Lab) startReaper() (err error) {
	const script = `read -r _; for id in $("$1" --root "$2" list -q); do "$1" --root "$2" kill "$id" KILL; done`
	cmd := exec.Command("sh", "-c", script, "reaper", l.kit.runc, runcState(l.dir))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if l.alive, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }() // it has nothing to report
	return nil
}

// Machines returns every machine, in the order they were made.
func (l *Lab) Machines() []*Machine {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.machines)
}

// Close stops and removes everything.
func (l *Lab) Close() error {
	ctx := context.Background()
	errs := []error{Each(l.Machines(), func(m *Machine) error {
		if err := m.PowerOff(ctx); err != nil {
			return err
		}
		return erase(m.file("disk"))
	})}
	errs = append(errs, Each(l.VMs(), (*VM).PowerOff))
	l.stopDHCP()
	if l.Artifacts != nil {
		errs = append(errs, l.Artifacts.server.Close())
	}
	errs = append(errs, remove(ctx, l.kit.runc, l.dir))
	if l.alive != nil {
		l.alive.Close()
	}
	for _, lock := range l.using {
		lock.Close()
	}
	release(l.lock)
	return errors.Join(errs...)
}

// Dir returns the folder of the lab with this name.
func Dir(name string) (string, error) {
	cache, err := parts.CacheDir()
	if err != nil {
		return "", err
	}
	// The mount table lists resolved paths.
	if cache, err = filepath.EvalSymlinks(cache); err != nil {
		return "", err
	}
	labs := filepath.Join(cache, "labs")
	return filepath.Join(labs, name), os.MkdirAll(labs, 0o700)
}

// output returns what a command prints. Its error holds what it complained of.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w: %s", strings.Join(cmd.Args, " "), err, strings.TrimSpace(stderr.String()+stdout.String()))
	}
	return stdout.String(), nil
}

func run(cmd *exec.Cmd) error {
	_, err := output(cmd)
	return err
}
