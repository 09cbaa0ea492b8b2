//go:build e2e

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const idleFor = 20 * time.Second

// audited is a cluster whose API server logs all that w-1 asks of it.
const audited = `
kubernetes:
  apiServer: {args: {audit-policy-file: /etc/audit-policy.yaml, audit-log-path: /var/log/api.log}}
nodes:
  - name: cp-1
    roles: [control-plane]
    address: 192.0.2.11/24
    files:
      - path: /etc/audit-policy.yaml
        content: |
          apiVersion: audit.k8s.io/v1
          kind: Policy
          omitStages: [ResponseStarted, ResponseComplete]
          rules: [{level: Metadata, users: ["system:node:w-1", "rekindle:node:w-1:1", "system:anonymous"]}]
  - {name: w-1, address: 192.0.2.21/24}
`

type usage struct {
	cpuSeconds, megabytes float64
	requests              int
}

func TestIdle(t *testing.T) {
	c := scenario.StartBaked(t, audited)
	var memory, cpu series
	first := usageOf(c)
	if first.requests == 0 {
		t.Fatal("the audit log does not even show the enrolment")
	}
	before := first
	for range *rounds {
		time.Sleep(idleFor)
		after := usageOf(c)
		memory, cpu = append(memory, after.megabytes), append(cpu, 100*(after.cpuSeconds-before.cpuSeconds)/idleFor.Seconds())
		before = after
	}
	report("idle: %.1f MB resident, %.2f%% of a core, %d API requests in %.0f s (%s MB; %s%%)",
		memory.median(), cpu.median(), before.requests-first.requests, float64(*rounds)*idleFor.Seconds(), memory.spread(), cpu.spread())
}

// usageOf counts the processor time of the programs that the two have run, too. Both map one file,
// whose pages are in memory once, so together they hold no more of it than its size.
func usageOf(c *scenario.Cluster) (u usage) {
	var mapped, size float64
	for _, unit := range []string{plan.FirstbootUnit, plan.BalancerUnit} {
		var ticks, own, ofFile float64
		_, err := fmt.Sscan(c.Exec("w-1", `cd /proc/$(systemctl show -P MainPID `+unit+`)
			awk '{print $14+$15+$16+$17}' stat; awk '/^Rss(Anon|File)/ {print $2*1024}' status; stat -Lc %s exe`), &ticks, &own, &ofFile, &size)
		c.Must(err)
		c.Logf("%s holds %.1f MB of its own and %.1f MB of its file", unit, own/1e6, ofFile/1e6)
		u.cpuSeconds, u.megabytes, mapped = u.cpuSeconds+ticks/ticksPerSecond, u.megabytes+own/1e6, mapped+ofFile
	}
	u.megabytes += min(mapped, size) / 1e6
	for line := range strings.Lines(c.Exec("cp-1", "cat /var/log/api.log")) {
		ours := strings.Contains(line, `"userAgent":"rekindle-firstboot`) || strings.Contains(line, `"userAgent":"Go-http-client`)
		if ours && strings.Contains(line, `"sourceIPs":["192.0.2.21"]`) {
			u.requests++
		}
	}
	return u
}
