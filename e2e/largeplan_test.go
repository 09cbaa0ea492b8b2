//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// TestLargePlan delivers as much as validate accepts, in bytes that nothing can compress.
func TestLargePlan(t *testing.T) {
	const mostMemory = 450 << 10 // in KiB
	c := scenario.StartBaked(t, `
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11/24}
  - {name: w-1, address: 192.0.2.21/24}
  - {name: w-2, address: 192.0.2.22/24}
`)
	noise := rand.NewChaCha8([32]byte{})
	write := func(name string, size int) string {
		content := make([]byte, size)
		_, _ = noise.Read(content) // it never fails
		c.WriteFile(name, string(content))
		return fmt.Sprintf("%x", sha256.Sum256(content))
	}
	has := func(digest string, names ...string) {
		for _, name := range names {
			c.Must(scenario.Contains(c.Exec(name, "sha256sum /var/lib/b"), digest))
			peak, err := strconv.Atoi(c.Exec(name, `awk '$1 == "VmHWM:" {print $2}' /proc/$(systemctl show -P MainPID `+plan.FirstbootUnit+`)/status`))
			c.Logf("firstboot on %s has needed %d MiB", name, peak>>10)
			if err != nil || peak > mostMemory {
				t.Errorf("that is too much: %v", err)
			}
		}
	}
	const each = plan.MaxContent * 3 / 4 / 2
	first := c.KeepConfig("w-2")
	c.Edit("defaults: {files: [{path: /var/lib/a, source: a}, {path: /var/lib/b, source: b}]}")
	write("a", each)
	write("b", each+1<<10)
	c.Refuses("validate", "the limit is 24 MiB")
	for range 2 {
		digest := write("b", each-1<<10)
		c.Apply(0, "is done")
		has(digest, c.Names()...)
		c.ReimageFrom(first)
		c.Joined()
		has(digest, "cp-1", "w-2")
	}
}
