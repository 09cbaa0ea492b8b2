// Package operator plays somebody who runs a cluster in the lab: who changes things at random, and then does what
// Rekindle's messages advise and nothing else. A judge says whether Rekindle has told the truth.
package operator

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/judge"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

// An Operator runs one cluster, whose control planes run etcd.
type Operator struct {
	c      *scenario.Cluster
	judge  *judge.Judge
	random *rand.Rand

	// configs are all that were ever generated, by node, and imaged says when a machine last got the newest.
	configs map[string][]scenario.Config
	imaged  map[string]time.Time
	backups []backup
	// putBack undoes a bad edit of the cluster file.
	putBack func()
	// edits counts the values that were made up, and addresses those that were given out.
	edits, addresses     int
	interrupted, advised int
}

// backup is a snapshot, and the writer's mark before it was taken.
type backup struct {
	file string
	mark int
}

// New takes over a running cluster.
func New(c *scenario.Cluster, random *rand.Rand) *Operator {
	o := &Operator{c: c, judge: c.Judge(), random: random, configs: map[string][]scenario.Config{}, imaged: map[string]time.Time{}, putBack: func() {}}
	o.generate()
	return o
}

// Tally sums up the run.
func (o *Operator) Tally() string {
	return fmt.Sprintf("%d commands were interrupted, advice was followed %d times, and all %d writes are there", o.interrupted, o.advised, o.judge.Writer.Acknowledged())
}

// run runs a command to its end.
func (o *Operator) run(args ...string) scenario.Result {
	o.c.T.Helper()
	r := o.c.Try(args...)
	o.log(args, r.Exit, r.String())
	return r
}

func (o *Operator) log(args []string, exit int, said string) {
	o.c.T.Helper()
	if exit == 0 {
		said = ""
	}
	lines := strings.Split(strings.TrimSpace(said), "\n")
	o.c.Logf("rekindle %s: %d %s", strings.Join(args, " "), exit, strings.Join(lines[max(0, len(lines)-3):], "\n"))
}

// attempt runs a command, which one time in five gets Ctrl-C or is killed. It reports whether that has succeeded.
func (o *Operator) attempt(args ...string) bool {
	o.c.T.Helper()
	// Most commands do their work early on.
	interrupt, after := o.random.IntN(5) == 0, time.Duration(o.random.ExpFloat64()*float64(time.Second))
	signal := []os.Signal{os.Interrupt, os.Kill}[o.random.IntN(2)]
	ctx, cancel := context.WithTimeout(o.c.T.Context(), 3*scenario.Patience)
	defer cancel()
	var said bytes.Buffer
	cmd := o.c.Site.Command(ctx, args...)
	cmd.Stdout, cmd.Stderr = &said, &said
	o.c.Must(cmd.Start())
	var timer *time.Timer
	if interrupt {
		timer = time.AfterFunc(after, func() { _ = cmd.Process.Signal(signal) }) // it may have ended
	}
	err := cmd.Wait()
	if interrupt && !timer.Stop() {
		o.interrupted++
		o.c.Logf("%s after %.1f s", signal, after.Seconds())
	}
	o.log(args, cmd.ProcessState.ExitCode(), said.String())
	return err == nil
}

// insist runs a command, and after a failure does what it advises and runs it again.
func (o *Operator) insist(args ...string) {
	o.c.T.Helper()
	r := o.run(args...)
	for tries := 0; r.Exit != 0; r = o.run(args...) {
		if tries++; tries > 3 || !o.follow(advice{text: r.Stderr}) {
			o.c.T.Fatalf("rekindle %s fails, and its advice does not help:\n%s", strings.Join(args, " "), r)
		}
	}
}

func (o *Operator) generate() {
	o.c.T.Helper()
	o.insist("generate")
	for _, name := range o.c.Names() {
		o.configs[name] = append(o.configs[name], o.c.KeepConfig(name))
	}
}

// reimage gives a machine its newest config.
func (o *Operator) reimage(name string) {
	o.c.T.Helper()
	o.generate()
	o.wipe(func() { o.c.Reimage(name) })
	o.imaged[name] = time.Now()
}

// wipe pauses the writer if quorum may be lost, since a survivor can then miss the very last write.
func (o *Operator) wipe(f func()) {
	if len(o.c.ControlPlanes()) < 3 {
		o.judge.Writer.Paused(f)
	} else {
		f()
	}
}

func (o *Operator) workers() []string {
	return slices.DeleteFunc(o.c.Names(), func(name string) bool { return slices.Contains(o.c.ControlPlanes(), name) })
}

// spare returns the nodes that can go without taking quorum, or the last worker, with them.
func (o *Operator) spare() (names []string) {
	if len(o.c.ControlPlanes()) > 2 {
		names = o.c.ControlPlanes()
	}
	if len(o.workers()) > 1 {
		names = append(names, o.workers()...)
	}
	return names
}

func pick[T any](o *Operator, from []T) T { return from[o.random.IntN(len(from))] }

func (o *Operator) fresh() int {
	o.edits++
	return o.edits
}

func (o *Operator) freshAddress() string {
	o.addresses++
	return fmt.Sprintf("%s.%d/24", pick(o, []string{"192.0.2", "198.51.100"}), 20+o.addresses%230)
}
