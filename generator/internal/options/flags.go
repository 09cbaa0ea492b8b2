package options

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/profiles"
)

func (ch *checker) flag(program string, arg spec.Arg) {
	r := ch.release
	flags := vocabulary[profiles.Type]{
		owner: program, noun: "flag", dashes: "--",
		table: func(o *profiles.Options) profiles.Table[profiles.Type] { return o.Flags[program] },
		elsewhere: func(name string) string {
			for _, other := range slices.Sorted(maps.Keys(r.Flags)) {
				if r.Flags[other].Entries[name] != "" {
					return "move it to the arguments of " + other + ", which has it"
				}
			}
			return ""
		},
	}
	kind, ok := flags.lookUp(ch, arg.Name, arg.Pos)
	if !ok {
		return
	}
	switch t := types[kind]; {
	case arg.Bare && kind != "bool":
		ch.findings.Error(arg.Pos, fmt.Sprintf("--%s of %s %s needs a value", arg.Name, program, r.version), fmt.Sprintf("write %s=VALUE, with %s", arg.Name, t.wanted))
	case !t.parses(arg.Value):
		ch.findings.Error(arg.Pos, fmt.Sprintf("--%s of %s %s cannot be %s", arg.Name, program, r.version, quote(arg.Value)), "give "+t.wanted)
	}
}
