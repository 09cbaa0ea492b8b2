package scenario

import (
	"strings"
	"time"
)

// Wait runs "rekindle wait", which must succeed.
func (c *Cluster) Wait() {
	c.T.Helper()
	start := time.Now()
	c.Rekindle("wait", "--timeout", Patience.String())
	c.Logf("every node has joined (after %.1f s)", time.Since(start).Seconds())
}

// Recover runs "rekindle recover" from a source, which must succeed.
func (c *Cluster) Recover(source ...string) Result {
	c.T.Helper()
	start := time.Now()
	r := c.Try(append([]string{"recover", "--yes", "--timeout", Patience.String()}, source...)...)
	c.Logf("recover %s took %.1f s:\n%s%s", strings.Join(source, " "), time.Since(start).Seconds(), r.Stderr, r.Stdout)
	if r.Exit != 0 {
		c.T.FailNow()
	}
	return r
}

// Refuses requires a rekindle command to fail at once, with all of these texts.
func (c *Cluster) Refuses(command string, texts ...string) {
	c.T.Helper()
	r := c.Try(strings.Fields(command)...)
	if err := Contains(r.String(), texts...); r.Exit != 1 || err != nil {
		c.T.Fatalf("rekindle %s: exit status %d; want 1 and %q:\n%s", command, r.Exit, texts, r)
	}
}
