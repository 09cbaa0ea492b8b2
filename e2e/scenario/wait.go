package scenario

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Patience is how long Eventually waits. It allows for a small, busy host.
const Patience = 4 * time.Minute

const (
	pollInterval   = 250 * time.Millisecond
	attemptTimeout = 15 * time.Second
)

// A Condition returns nil when it holds, and otherwise what it saw.
type Condition func(ctx context.Context) error

// Eventually waits for a condition.
func (c *Cluster) Eventually(what string, holds Condition) {
	c.T.Helper()
	c.Within(Patience, what, holds)
}

// Within waits for a condition that must hold before the time is up.
func (c *Cluster) Within(limit time.Duration, what string, holds Condition) {
	c.T.Helper()
	start := time.Now()
	for {
		err := c.attempt(holds)
		if err == nil {
			c.Logf("%s (after %.1f s)", what, time.Since(start).Seconds())
			return
		}
		if time.Since(start) > limit {
			c.T.Fatalf("not within %s: %s: %v", limit, what, err)
		}
		time.Sleep(pollInterval)
	}
}

// Throughout requires a condition to hold each time it is looked at for a while.
func (c *Cluster) Throughout(period time.Duration, what string, holds Condition) {
	c.T.Helper()
	for start := time.Now(); time.Since(start) < period; time.Sleep(4 * pollInterval) {
		if err := c.attempt(holds); err != nil {
			c.T.Fatalf("not for %s: %s: after %.1f s: %v", period, what, time.Since(start).Seconds(), err)
		}
	}
	c.Logf("%s (for %s)", what, period)
}

func (c *Cluster) attempt(holds Condition) error {
	c.T.Helper()
	c.noCrash()
	ctx, cancel := context.WithTimeout(c.T.Context(), attemptTimeout)
	defer cancel()
	return holds(ctx)
}

// Joined waits until these nodes, or all that are declared, say that they have joined.
func (c *Cluster) Joined(names ...string) {
	c.T.Helper()
	if len(names) == 0 {
		names = c.Names()
	}
	c.Eventually(strings.Join(names, ", ")+" joined", func(ctx context.Context) error {
		for _, name := range names {
			status, err := c.Status(ctx, name)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			if !status.Joined {
				step, _ := status.Current()
				return fmt.Errorf("%s is at the step %s, %s", name, step.Name, step.Wait)
			}
		}
		return nil
	})
}

// Ready waits until Kubernetes calls these nodes, or all that are declared, Ready
// under their machines' present boot.
func (c *Cluster) Ready(names ...string) {
	c.T.Helper()
	if len(names) == 0 {
		names = c.Names()
	}
	kube := c.Kube()
	c.Eventually(strings.Join(names, ", ")+" Ready", func(ctx context.Context) error {
		var nodes []*corev1.Node
		for _, name := range names {
			node, err := kube.Core.Nodes().Get(ctx, strings.ToLower(name), metav1.GetOptions{})
			if err != nil {
				return err
			}
			if err := ready(node); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			nodes = append(nodes, node)
		}
		for i, name := range names {
			boot, err := c.Machine(name).Exec(ctx, "cat /proc/sys/kernel/random/boot_id")
			if err != nil {
				return err
			}
			if nodes[i].Status.NodeInfo.BootID != strings.TrimSpace(boot) {
				return fmt.Errorf("the Node %s is still that of an earlier boot", name)
			}
		}
		return nil
	})
}

func ready(node *corev1.Node) error {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			if condition.Status == corev1.ConditionTrue {
				return nil
			}
			return errors.New(condition.Message)
		}
	}
	return errors.New("it has no Ready condition")
}

// Says waits until the output of a rekindle command, whatever its exit status,
// holds all of these texts.
func (c *Cluster) Says(command string, texts ...string) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%s says %q", command, texts), func(context.Context) error {
		return Contains(c.Try(strings.Fields(command)...).String(), texts...)
	})
}

// Contains returns an error unless the output holds all of these texts.
func Contains(output string, texts ...string) error {
	for _, text := range texts {
		if !strings.Contains(output, text) {
			return fmt.Errorf("%q is not in:\n%s", text, output)
		}
	}
	return nil
}
