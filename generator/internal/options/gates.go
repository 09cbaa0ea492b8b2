package options

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// parseGates reads a feature-gates argument as Kubernetes and etcd do.
func (ch *checker) parseGates(arg spec.Arg) []spec.Gate {
	const form = "write feature-gates=NAME=true,NAME=false"
	if arg.Bare {
		ch.findings.Error(arg.Pos, "--feature-gates needs a value", form)
		return nil
	}
	var settings []spec.Gate
	for pair := range strings.SplitSeq(arg.Value, ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		name, value, _ := strings.Cut(pair, "=")
		name = strings.TrimSpace(name)
		if enabled, err := strconv.ParseBool(strings.TrimSpace(value)); err != nil {
			ch.findings.Error(arg.Pos, fmt.Sprintf("%s does not set a feature gate to true or false", quote(pair)), form)
		} else {
			settings = append(settings, spec.Gate{Name: name, Enabled: enabled, Pos: arg.Pos})
		}
	}
	return settings
}

// configGates returns the gates in a kubelet's config. The check of settings reports bad values.
func configGates(config *spec.Value) []spec.Gate {
	var settings []spec.Gate
	if gates := config.Get("featureGates"); gates != nil {
		for _, f := range gates.Fields {
			// The kubelet reads a gate without a value as off.
			if f.Value.Kind == spec.Bool || f.Value.Kind == spec.Null && !f.Value.Refused {
				settings = append(settings, spec.Gate{Name: f.Key, Enabled: f.Value.Bool, Pos: f.Pos})
			}
		}
	}
	return settings
}

// gates checks all that one program is told. With --emulated-version it follows the locks and
// defaults of an earlier release, so what would be fatal here is then only doubtful.
func (ch *checker) gates(program string, settings []spec.Gate, emulated bool) {
	r := ch.release
	names := vocabulary[profiles.Gate]{
		owner: r.title, noun: "feature gate",
		table: func(o *profiles.Options) profiles.Table[profiles.Gate] { return o.Gates },
	}
	fatal := ch.findings.Error
	if emulated {
		fatal = ch.findings.Warn
	}

	merged := map[string]spec.Gate{}
	for _, s := range settings {
		if first, ok := merged[s.Name]; ok {
			if first.Enabled != s.Enabled {
				ch.findings.Error(s.Pos, fmt.Sprintf("feature gate %s is set to %t here and to %t at %s", quote(s.Name), s.Enabled, first.Enabled, first.Pos), "keep one of the two")
			}
			continue
		}
		// Help prints this prefix, but a program refuses a mix of gates with and without it.
		if plain, ok := strings.CutPrefix(s.Name, "kube:"); ok {
			ch.findings.Error(s.Pos, fmt.Sprintf("feature gate %s has a prefix, so it cannot be merged with the others", quote(s.Name)), "write "+quote(plain))
			continue
		}
		merged[s.Name] = s
		if gate, ok := names.lookUp(ch, s.Name, s.Pos); ok && gate.Locked && gate.Default != s.Enabled {
			fatal(s.Pos, fmt.Sprintf("feature gate %q is locked to %t in %s", s.Name, gate.Default, r), "remove it")
			delete(merged, s.Name)
		} else if gate.NotInScheduler && program == "kube-scheduler" {
			ch.findings.Error(s.Pos, fmt.Sprintf("the scheduler of %s has no feature gate %q, and would not start", r, s.Name),
				"set it in the feature-gates argument of the program that it is for")
		}
	}

	if len(merged) == 0 {
		return
	}
	if r.newerMinor { // its defaults are not known
		fatal = ch.findings.Warn
	}
	for name, gate := range r.Gates.Entries {
		for _, need := range gate.Needs {
			on, needed := r.effective(name, merged), r.effective(need, merged)
			if !on.Enabled || needed.Enabled {
				continue
			}
			cause := fmt.Sprintf("in %s, feature gate %q is on and needs %q, which is off", r, name, need)
			if needed.Name != "" {
				fatal(needed.Pos, cause, fmt.Sprintf("set %s to false too, or %s to true", name, need))
			} else {
				fatal(on.Pos, cause, fmt.Sprintf("set %s to true too", need))
			}
		}
	}
}

// wholeStage names the gates that set every gate of a stage that is not set by its own name.
var wholeStage = map[string]string{"alpha": "AllAlpha", "beta": "AllBeta"}

// effective returns the setting that decides a gate. It has no name if the default does.
func (r release) effective(name string, merged map[string]spec.Gate) spec.Gate {
	if s, ok := merged[name]; ok {
		return s
	}
	gate := r.Gates.Entries[name]
	if all, ok := wholeStage[gate.Stage]; ok {
		if s, ok := merged[all]; ok {
			return s
		}
	}
	return spec.Gate{Enabled: gate.Default}
}
