// Command parts obtains what one of the Makefile's targets needs, then runs a
// command that can find it.
//
//	parts lint COMMAND...   golangci-lint is on PATH
//	parts dist COMMAND...   goreleaser is on PATH
//	parts unit COMMAND...   REKINDLE_KUBE_BIN, REKINDLE_ETCD_BIN, REKINDLE_MINIO, REKINDLE_PROMTOOL and REKINDLE_TOFU
//	                        are set; as root, so is REKINDLE_GUEST_ROOT, and cloud-init, ansible-inventory, ipmitool and ipmi_sim are on PATH
//	parts lab COMMAND...    what most scenarios need is in the cache
//	parts vm COMMAND...     so is the emulator
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
)

var targets = map[string]func(context.Context) error{"lint": forLint, "dist": forDist, "unit": forUnit, "lab": lab.Prepare, "vm": forVMs}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "parts:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) < 2 || targets[args[0]] == nil {
		return errors.New("usage: parts lint|dist|unit|lab|vm COMMAND [ARG]")
	}
	if err := targets[args[0]](context.Background()); err != nil {
		return err
	}
	path, err := exec.LookPath(args[1])
	if err != nil {
		return err
	}
	return syscall.Exec(path, args[1:], os.Environ())
}

func forLint(ctx context.Context) error { return onPath(parts.Linter(ctx)) }

func forDist(ctx context.Context) error { return onPath(parts.Releaser(ctx)) }

func forVMs(ctx context.Context) error {
	if err := lab.Prepare(ctx); err != nil {
		return err
	}
	_, err := parts.Emulator(ctx)
	return err
}

func forUnit(ctx context.Context) error {
	kubernetes, err := parts.Kubernetes(ctx, parts.KubernetesVersion)
	if err != nil {
		return err
	}
	etcd, err := parts.Etcd(ctx)
	if err != nil {
		return err
	}
	tofu, err := parts.Tofu(ctx)
	if err != nil {
		return err
	}
	s3, err := parts.S3Server(ctx)
	if err != nil {
		return err
	}
	promtool, err := parts.Promtool(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(os.Setenv("REKINDLE_MINIO", s3), os.Setenv("REKINDLE_PROMTOOL", promtool),
		os.Setenv("REKINDLE_KUBE_BIN", kubernetes), os.Setenv("REKINDLE_ETCD_BIN", etcd), os.Setenv("REKINDLE_TOFU", tofu)); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		fmt.Fprintln(os.Stderr, "parts: not root, so tests that need cloud-init or Ansible run only if those are installed")
		return nil
	}
	if err := parts.Install(ctx, "ansible-core", "gcc", "libc6-dev", "curl", "wget", "fdisk", "qemu-utils", "nftables", "dnsmasq-base"); err != nil {
		return err
	}
	root, err := parts.Root(ctx)
	if err != nil {
		return err
	}
	return errors.Join(os.Setenv("REKINDLE_GUEST_ROOT", root), onPath(parts.CloudInit(ctx)), onPath(parts.IPMI(ctx)))
}

func onPath(dir string, err error) error {
	if err != nil {
		return err
	}
	return os.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
}
