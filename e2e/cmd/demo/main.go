// Command demo boots a five-node cluster in the lab ("demo up") and removes it
// ("demo down").
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
)

const labName = "demo"

var commands = map[string]func(context.Context) error{"up": up, "down": down, "hold": hold}

func main() {
	if len(os.Args) != 2 || commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: demo up|down")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := commands[os.Args[1]](ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// up starts "demo hold", which outlives it, and waits until the cluster is ready.
func up(ctx context.Context) error {
	if err := lab.Prepare(ctx); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	ready, readyWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	cmd := exec.Command(self, "hold")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.ExtraFiles = []*os.File{readyWriter}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	readyWriter.Close()
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Signal(syscall.SIGTERM) })()
	if _, err := bufio.NewReader(ready).ReadByte(); err != nil {
		return errors.Join(errors.New("the cluster did not start"), cmd.Wait())
	}
	return nil
}

// controlSocket is where "demo hold" listens. A connection tells it to stop, and
// is closed when it has cleaned up.
func controlSocket() (string, error) {
	dir, err := lab.Dir(labName)
	return filepath.Join(dir, "stop"), err
}

func down(ctx context.Context) error {
	if os.Geteuid() != 0 {
		return errors.New("removing the demo needs root")
	}
	socket, err := controlSocket()
	if err != nil {
		return err
	}
	conn, err := net.Dial("unix", socket)
	switch {
	case err == nil:
		defer conn.Close()
		complaint, err := io.ReadAll(conn)
		if err != nil || len(complaint) > 0 {
			return errors.Join(errors.New(string(complaint)), err)
		}
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ECONNREFUSED):
		return err
	}
	if err := lab.Sweep(ctx); err != nil {
		return err
	}
	fmt.Println("The demo is gone. Its parts stay in the cache, so the next one starts quickly.")
	return nil
}
