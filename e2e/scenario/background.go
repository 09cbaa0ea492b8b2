package scenario

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"strings"
	"time"
)

// A Command is a rekindle that runs while the story goes on.
type Command struct {
	c              *Cluster
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
	done           chan struct{}
}

// Background starts rekindle. If it outlasts the test, it is killed.
func (c *Cluster) Background(args ...string) *Command {
	c.T.Helper()
	limit := 3 * Patience
	if len(c.Lab.VMs()) > 0 {
		limit = VMPatience + Patience
	}
	ctx, cancel := context.WithTimeout(c.T.Context(), limit)
	b := &Command{c: c, cmd: c.Site.Command(ctx, args...), done: make(chan struct{})}
	b.cmd.Stdout, b.cmd.Stderr, b.cmd.WaitDelay = &b.stdout, &b.stderr, time.Second
	c.T.Cleanup(cancel)
	c.Must(b.cmd.Start())
	go func() {
		defer close(b.done)
		_ = b.cmd.Wait() // the exit status is in the result
	}()
	c.T.Cleanup(func() {
		<-b.done
		c.Logf("rekindle %s said:\n%s%s", strings.Join(args, " "), &b.stdout, &b.stderr)
	})
	return b
}

// Ended reports whether the command has.
func (b *Command) Ended() bool {
	select {
	case <-b.done:
		return true
	default:
		return false
	}
}

// Wait returns what the command did.
func (b *Command) Wait() Result {
	b.c.T.Helper()
	for tick := time.Tick(pollInterval); !b.Ended(); b.c.noCrash() {
		select {
		case <-b.done:
		case <-tick:
		}
	}
	return Result{Stdout: b.stdout.String(), Stderr: b.stderr.String(), Exit: b.cmd.ProcessState.ExitCode()}
}

// Kill ends the command as a power cut would.
func (b *Command) Kill() {
	b.c.T.Helper()
	b.c.Must(b.cmd.Process.Kill())
	b.Wait()
}

// Interrupt is Ctrl-C, then Wait.
func (b *Command) Interrupt() Result {
	b.c.T.Helper()
	b.c.Must(b.cmd.Process.Signal(os.Interrupt))
	return b.Wait()
}
