package operator

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

const (
	// lasts is when advice that begins with "if this lasts", or the like, comes into play.
	lasts = 45 * time.Second
	// grace is how long Kubernetes may take to catch up, as with a pod on a new node, once Rekindle has found no fault.
	grace = time.Minute
	// stuck is how long the operator waits with nothing to do.
	stuck = 2 * time.Minute
	// bootTime is how long a machine is left alone after it got its newest config.
	bootTime = 90 * time.Second
)

// diagnosis is what the manual says of `doctor --json`.
type diagnosis struct {
	Healthy   bool
	Unchecked []string
	Causes    []cause
}

type cause struct {
	Kind, Text, Remedy string
	Warning            bool
	Nodes              []string
}

// Settle follows Rekindle's advice until it says that all is well. Whenever it finds no fault, the judge must agree.
// If lazy, it leaves an edit unapplied while nothing else is amiss, so that the next step meets it.
func (o *Operator) Settle(lazy bool) {
	c := o.c
	c.T.Helper()
	since, agreed, rescued := map[string]time.Time{}, false, false
	for began, acted := time.Now(), time.Now(); ; time.Sleep(time.Second) {
		c.Must(o.judge.Always(c.T.Context()))
		r := c.Try("doctor", "--json")
		var d diagnosis
		if err := json.Unmarshal([]byte(r.Stdout), &d); err != nil || time.Since(began) > 3*scenario.Patience || time.Since(acted) > stuck {
			c.T.Errorf("Rekindle's advice has not led back to health:\n%s\n%s", c.Try("doctor"), c.Try("status"))
			if rescued || !o.rescue(d) {
				c.T.FailNow()
			}
			began, acted, rescued = time.Now(), time.Now(), true
			continue
		}
		// The lab's disk may well be slow.
		d.Causes = slices.DeleteFunc(d.Causes, func(c cause) bool { return c.Warning && strings.HasSuffix(c.Kind, "disk") })
		if d.Healthy && !agreed {
			c.Within(grace, "doctor finds no fault, and the cluster works", o.judge.Works)
		}
		if lazy && len(d.Unchecked) == 0 && len(d.Causes) > 0 && !slices.ContainsFunc(d.Causes, func(c cause) bool { return c.Kind != "plan" }) {
			o.clearRack()
			return
		}
		if agreed = d.Healthy; len(d.Causes)+len(d.Unchecked) > 0 {
			if o.followDiagnosis(d, since) {
				clear(since)
				acted = time.Now()
			}
			continue
		}
		switch r := o.run("apply", "--dry-run", "--exit-code"); r.Exit {
		case 0:
			c.Within(grace, "Rekindle says that all is well, and the cluster is as declared", o.judge.AsDeclared)
			o.clearRack()
			return
		case 3:
			o.apply()
		default:
			o.follow(advice{text: r.Stderr})
		}
		acted = time.Now()
	}
}

// rescue reimages a node that has a fault, so that a long run which has failed can find more.
func (o *Operator) rescue(d diagnosis) bool {
	for _, c := range d.Causes {
		if len(c.Nodes) > 0 && slices.Contains(o.c.Names(), c.Nodes[0]) {
			o.reimage(c.Nodes[0])
			return true
		}
	}
	return false
}

// clearRack powers off the machines that are no longer needed.
func (o *Operator) clearRack() {
	for name, m := range o.c.Site.Machines() {
		if !slices.Contains(o.c.Names(), name) && m.On() {
			o.c.PowerOff(name)
		}
	}
}

var condition = regexp.MustCompile(`(?i)(^|[;.] )if (this lasts|that cannot|it is gone|it is,|they cannot|the data is|all of these|the machine has moved).*`)

// followDiagnosis does the first thing that is advised twice in a row, or for a machine that is off. Warnings wait while there are faults.
func (o *Operator) followDiagnosis(d diagnosis, since map[string]time.Time) bool {
	before := maps.Clone(since)
	clear(since)
	for _, c := range d.Causes {
		key := fmt.Sprint(c.Kind, c.Nodes, c.Remedy)
		first, again := before[key]
		if since[key] = first; !again {
			since[key] = time.Now()
			o.c.Logf("doctor: %v: %.200s; %s", c.Nodes, c.Text, c.Remedy)
			if first = since[key]; c.Kind != "off" {
				continue
			}
		}
		a := advice{text: c.Remedy, nodes: c.Nodes}
		if time.Since(first) < lasts {
			a.text = condition.ReplaceAllString(a.text, "")
		}
		if (d.Healthy || !c.Warning) && o.follow(a) {
			return true
		}
	}
	return slices.ContainsFunc(d.Unchecked, func(text string) bool {
		return strings.Contains(text, "`rekindle lock") && o.follow(advice{text: text})
	})
}

// advice is a message, and the nodes that it is about.
type advice struct {
	text  string
	nodes []string
}

var (
	command     = regexp.MustCompile("`rekindle (remove [a-z0-9]+|reset [a-z0-9]+|recover --from [a-z0-9]+|rotate|lock --from-cluster|wait --for rollout)`")
	reimageSome = regexp.MustCompile(`reimage ([a-z0-9, ]+?)(?: with newly|, after)`)
)

// follow reports whether there was something to do.
func (o *Operator) follow(a advice) (done bool) {
	c := o.c
	c.T.Helper()
	says := func(text string) bool { return strings.Contains(a.text, text) }
	if named := reimageSome.FindStringSubmatch(a.text); named != nil {
		a.nodes = strings.Fields(strings.NewReplacer(",", "", " and ", " ").Replace(named[1]))
	}
	declared := slices.DeleteFunc(slices.Clone(a.nodes), func(name string) bool { return !slices.Contains(c.Names(), name) })
	off := slices.IndexFunc(declared, func(name string) bool { return !c.Machine(name).On() })
	// The console of a machine at another address shows that it has an old config.
	astray := slices.IndexFunc(declared, func(name string) bool {
		node, _ := c.Site.Node(name) // it is declared
		return c.Address(name) != node.Address
	})
	stale := slices.IndexFunc(declared, func(name string) bool { return time.Since(o.imaged[name]) > bootTime })
	switch found := command.FindStringSubmatch(a.text); {
	case says("put it back"):
		o.putBack()
		o.apply()
	case says("power it on") && off >= 0:
		c.Boot(declared[off])
	case says("its console") && astray >= 0:
		o.reimage(declared[astray])
	case found != nil:
		args := strings.Fields(found[1])
		if args[0] != "wait" {
			args = append(args, "--yes")
		}
		if r := o.run(args...); r.Exit != 0 && args[0] != "wait" && !strings.Contains(r.Stderr, found[0]) {
			o.follow(advice{text: r.Stderr})
		}
	case says("reimage") && stale >= 0:
		o.reimage(declared[stale])
	case says("`rekindle remove` for it") && len(a.nodes) > 0:
		o.run("remove", a.nodes[0], "--yes")
	case says("`kubectl uncordon`"):
		c.Kubectl(append([]string{"uncordon"}, a.nodes...)...)
	case says("`rekindle apply"):
		o.apply()
	default:
		return false
	}
	o.advised++
	return true
}

func (o *Operator) apply() {
	o.c.T.Helper()
	if r := o.run("apply", "--yes", "--timeout", scenario.Patience.String()); r.Exit != 0 {
		_, failure, _ := strings.Cut(r.Stderr, "rekindle: ")
		o.follow(advice{text: strings.ReplaceAll(failure, "`rekindle apply", "")})
	}
}
