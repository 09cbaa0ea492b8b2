//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/operator"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

// TestOperations takes REKINDLE_OPERATIONS_STEPS steps, drawn from REKINDLE_OPERATIONS_SEED, or else the
// ones that REKINDLE_OPERATIONS names, with commas between them.
func TestOperations(t *testing.T) {
	steps, seed := chaosSetting(t, "REKINDLE_OPERATIONS_STEPS", 12), chaosSetting(t, "REKINDLE_OPERATIONS_SEED", 1)
	script := strings.FieldsFunc(os.Getenv("REKINDLE_OPERATIONS"), func(r rune) bool { return r == ',' })
	if len(script) > 0 {
		steps = len(script)
	}
	c := scenario.StartBaked(t, `
kubernetes: {version: `+parts.PreviousKubernetesVersion+`}
nodes:
  - {name: a, roles: [control-plane], address: 192.0.2.11/24}
  - {name: b, roles: [control-plane], address: 192.0.2.12/24}
  - {name: c, roles: [control-plane], address: 192.0.2.13/24}
  - {name: d, address: 192.0.2.14/24}
`)
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	o := operator.New(c, random)
	o.Settle(false)

	began, played := time.Now(), map[string]int{}
	var deck []operator.Operation
	for n := 1; n <= steps; {
		if len(script) > 0 {
			i := slices.IndexFunc(o.Operations(), func(op operator.Operation) bool { return op.Name == script[n-1] && op.Possible() })
			if i < 0 {
				t.Fatalf("%q is no operation, or is not possible now", script[n-1])
			}
			deck = o.Operations()[i : i+1]
		} else if len(deck) == 0 {
			// They are dealt from a shuffled deck, so that a long run has every kind.
			deck = o.Operations()
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		op := deck[0]
		if deck = deck[1:]; op.Possible() {
			c.Logf("== step %d of %d: %s", n, steps, op.Name)
			op.Play()
			o.Settle(random.IntN(4) > 0 && op.Name != "bad-change" && op.Name != "upgrade" && n < steps && len(script) == 0)
			played[op.Name]++
			n++
		}
	}
	c.Logf("seed %d: %d steps in %.0f s: %s; %s", seed, steps, time.Since(began).Seconds(), strings.TrimPrefix(fmt.Sprint(played), "map"), o.Tally())
}
