//go:build e2e

package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// peak is the most that a process held.
type peak struct {
	megabytes float64
	files     int
}

// watchUsage runs a command and watches it, since the figure that the kernel gives at the end is never less
// than the size of the parent.
func watchUsage(t *testing.T, cmd *exec.Cmd) (most peak, said string, err error) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for tick := time.Tick(20 * time.Millisecond); ; {
		select {
		case err := <-ended:
			return most, output.String(), err
		case <-tick:
			// It may just have ended.
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			files, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", cmd.Process.Pid))
			_, line, _ := strings.Cut(string(status), "VmHWM:")
			var kilobytes float64
			if _, err := fmt.Sscan(line, &kilobytes); err == nil {
				most = peak{kilobytes * 1024 / 1e6, max(most.files, len(files))}
			}
		}
	}
}

// cost is what each round of a command took.
type cost struct{ seconds, megabytes series }

func (c *cost) note(took time.Duration, used peak) {
	c.seconds, c.megabytes = append(c.seconds, took.Seconds()), append(c.megabytes, used.megabytes)
}

// scale reports a command's cost with few nodes and with many.
func scale(name string, few, many cost) {
	report("%s: %d nodes %.1f s and %.0f MB, %d nodes %.1f s and %.0f MB, %.1fx the time (%s s; %s s)", name,
		small, few.seconds.median(), few.megabytes.median(), large, many.seconds.median(), many.megabytes.median(),
		many.seconds.median()/few.seconds.median(), few.seconds.spread(), many.seconds.spread())
}
