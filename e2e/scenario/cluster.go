// Package scenario lets a test tell the story of a cluster in the lab. Its methods
// end the test when they fail, and a failed test leaves every machine's journal in
// e2e/logs.
package scenario

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// A Cluster is a cluster file and its machines, bound to a test.
type Cluster struct {
	T   *testing.T
	Lab *lab.Lab
	// Site is the same cluster with methods that return errors, for use in
	// conditions and goroutines.
	Site *lab.Cluster

	started time.Time
}

var labs atomic.Int32

// New opens a lab, writes a cluster file (see lab.Cluster.Edit) and generates the
// configs. No machine is on yet.
func New(t *testing.T, yaml string) *Cluster {
	t.Helper()
	l, err := lab.Open(t.Context(), fmt.Sprintf("test-%d-%d", os.Getpid(), labs.Add(1)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() || os.Getenv("REKINDLE_KEEP_LOGS") != "" {
			saveLogs(t, l)
		}
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return (&Cluster{T: t, Lab: l, started: time.Now()}).Another(yaml)
}

// Start is New, then boots every node and waits until all have joined.
func Start(t *testing.T, yaml string) *Cluster {
	t.Helper()
	c := New(t, yaml)
	c.Boot(c.Names()...)
	c.Joined()
	return c
}

// Another makes a cluster with secrets of its own on the same switch.
func (c *Cluster) Another(yaml string) *Cluster {
	c.T.Helper()
	site, err := c.Lab.NewCluster(c.T.Context(), yaml)
	c.Must(err)
	other := &Cluster{T: c.T, Lab: c.Lab, Site: site, started: c.started}
	other.Generate()
	return other
}

// Step runs one chapter as a subtest. Later ones build on it, so its failure ends
// the story.
func (c *Cluster) Step(name string, f func(c *Cluster)) {
	c.T.Helper()
	if !c.Check(name, f) {
		c.T.FailNow()
	}
}

// Check runs a subtest that nothing builds on, so the story goes on if it fails.
func (c *Cluster) Check(name string, f func(c *Cluster)) (passed bool) {
	c.T.Helper()
	return c.T.Run(name, func(t *testing.T) {
		inner := *c
		inner.T = t
		f(&inner)
	})
}

// Must ends the test if there is an error.
func (c *Cluster) Must(err error) {
	c.T.Helper()
	if err != nil {
		c.T.Fatal(err)
	}
}

// Logf logs with the time since the lab opened.
func (c *Cluster) Logf(format string, args ...any) {
	c.T.Helper()
	c.T.Logf("%5.1fs %s", time.Since(c.started).Seconds(), fmt.Sprintf(format, args...))
}

// Edit merges YAML into the cluster file, as lab.Cluster.Edit does.
func (c *Cluster) Edit(yaml string) {
	c.T.Helper()
	c.Must(c.Site.Edit(yaml))
}

// Undeclare deletes nodes from the cluster file. Their machines stay.
func (c *Cluster) Undeclare(names ...string) {
	c.T.Helper()
	c.Must(c.Site.Undeclare(names...))
}

// WriteFile puts a file beside the cluster file.
func (c *Cluster) WriteFile(name, content string) {
	c.T.Helper()
	c.Must(os.WriteFile(filepath.Join(c.Site.Dir, name), []byte(content), 0o600))
}

// Generate runs "rekindle generate".
func (c *Cluster) Generate() {
	c.T.Helper()
	c.Must(c.Site.Generate(c.T.Context()))
}

// Names returns the declared nodes.
func (c *Cluster) Names() []string { return c.Site.Names() }

// A Result is what a command did.
type Result struct {
	Stdout, Stderr string
	Exit           int
}

// String returns all of the output.
func (r Result) String() string { return r.Stdout + r.Stderr }

// Try runs rekindle, which may fail.
func (c *Cluster) Try(args ...string) Result {
	c.T.Helper()
	ctx, cancel := context.WithTimeout(c.T.Context(), 3*Patience)
	defer cancel()
	return c.result(c.Site.Command(ctx, args...))
}

// Rekindle runs rekindle, which must succeed, and returns its standard output.
func (c *Cluster) Rekindle(args ...string) string {
	c.T.Helper()
	r := c.Try(args...)
	if r.Exit != 0 {
		c.T.Fatalf("rekindle %s: exit status %d\n%s", strings.Join(args, " "), r.Exit, r)
	}
	return r.Stdout
}

func (c *Cluster) result(cmd *exec.Cmd) Result {
	c.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if exit := new(exec.ExitError); !errors.As(err, &exit) {
		c.Must(err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Exit: cmd.ProcessState.ExitCode()}
}

func saveLogs(t *testing.T, l *lab.Lab) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	checkout, err := parts.Checkout()
	if err != nil {
		t.Error(err)
		return
	}
	dir := filepath.Join(checkout, "e2e", "logs", t.Name())
	if err := errors.Join(os.RemoveAll(dir), l.SaveLogs(ctx, dir)); err != nil {
		t.Error(err)
	}
	if t.Failed() {
		for _, m := range l.Machines() {
			if tail, err := m.Journal(ctx, "--lines=8", "--unit="+plan.FetchUnit, "--unit="+plan.FirstbootUnit); err == nil {
				t.Logf("the last that %s said:\n%s", m.Hardware().Name, tail)
			}
		}
	}
	t.Log("every machine's journal is in", dir)
}
