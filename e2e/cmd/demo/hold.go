package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
)

const readyFD = 3

// hold owns the lab: it serves the artifacts and forwards the API until told to stop.
func hold(ctx context.Context) error {
	syscall.CloseOnExec(readyFD)
	l, err := lab.Open(ctx, labName)
	if err != nil {
		return fmt.Errorf("%w; make demo-down removes an earlier demo", err)
	}
	socket, err := controlSocket()
	if err != nil {
		return errors.Join(err, l.Close())
	}
	control, err := net.Listen("unix", socket)
	if err != nil {
		return errors.Join(err, l.Close())
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	caller := make(chan net.Conn, 1)
	go func() {
		if conn, err := control.Accept(); err == nil {
			caller <- conn
		}
		stop()
	}()

	if err = boot(ctx, l); err == nil {
		err = detach()
	}
	if err == nil {
		<-ctx.Done()
	} else if ctx.Err() == nil {
		logs := filepath.Join("e2e", "logs", labName)
		err = errors.Join(fmt.Errorf("%w; the machines' journals are in %s", err, logs), l.SaveLogs(ctx, logs))
	}
	closeErr := l.Close()
	if closeErr != nil && len(caller) > 0 {
		fmt.Fprint(<-caller, closeErr)
	}
	return errors.Join(err, closeErr)
}

func boot(ctx context.Context, l *lab.Lab) error {
	c, err := l.NewCluster(ctx, "name: demo"+lab.FiveNodes)
	if err != nil {
		return err
	}
	fmt.Println("Generating a config for each machine from", filepath.Join(c.Dir, "cluster.yaml"))
	if err := c.Generate(ctx); err != nil {
		return err
	}
	fmt.Println("Powering on", strings.Join(c.Names(), ", "))
	start := time.Now()
	if err := c.Boot(ctx, c.Names()...); err != nil {
		return err
	}
	wait := c.Command(ctx, "wait", "--timeout", "10m")
	wait.Stdout, wait.Stderr = os.Stdout, os.Stderr
	if err := wait.Run(); err != nil {
		return fmt.Errorf("rekindle wait: %w", err)
	}
	took := time.Since(start)

	kubeconfig, err := expose(ctx, l, c)
	if err != nil {
		return err
	}
	kubernetes, err := parts.Kubernetes(ctx, parts.KubernetesVersion)
	if err != nil {
		return err
	}
	fmt.Printf(`
The cluster formed by itself in %s. As root, try:

  %s --kubeconfig %s get nodes,pods -A
  ip netns exec rekindle-%s bin/rekindle -f %s status

Machines cannot reach a registry; they carry the image %s.
"make demo-down" removes it all.
`, took.Round(time.Second), filepath.Join(kubernetes, "kubectl"), kubeconfig, labName, filepath.Join(c.Dir, "cluster.yaml"), parts.WorkloadImage)
	return nil
}

// expose forwards a loopback port of the host to the API servers, and writes a
// kubeconfig that names it.
func expose(ctx context.Context, l *lab.Lab, c *lab.Cluster) (path string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(ctx, l, c, client)
		}
	}()
	cmd := c.Command(ctx, "kubeconfig")
	cmd.Stderr = os.Stderr
	config, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("rekindle kubeconfig: %w", err)
	}
	config = regexp.MustCompile(`https://[^\s"]+`).ReplaceAll(config, []byte("https://"+listener.Addr().String()))
	path = filepath.Join(filepath.Dir(c.Dir), "kubeconfig")
	return path, os.WriteFile(path, config, 0o600)
}

func forward(ctx context.Context, l *lab.Lab, c *lab.Cluster, client net.Conn) {
	defer client.Close()
	for _, n := range c.Nodes() {
		if !slices.Contains(n.Roles, "control-plane") {
			continue
		}
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		server, err := l.Dial(ctx, "tcp", netip.AddrPortFrom(n.Address, 6443).String())
		cancel()
		if err != nil {
			continue
		}
		// Either side's end, clean or not, ends both.
		go func() {
			_, _ = io.Copy(server, client)
			server.Close()
		}()
		_, _ = io.Copy(client, server)
		return
	}
}

// detach lets go of the caller's terminal or pipe, and lets "demo up" return.
func detach() error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	ready := os.NewFile(readyFD, "ready")
	defer ready.Close()
	_, err = ready.Write([]byte{1})
	return errors.Join(err, unix.Dup2(int(null.Fd()), 1), unix.Dup2(int(null.Fd()), 2))
}
