package main

import (
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/profiles"
)

// reference is Kubernetes' published component reference, in a git checkout of its website.
type reference struct{ checkout, commit string }

const referenceDir = "content/en/docs/reference/command-line-tools-reference"

var referenceFlag = regexp.MustCompile(`<td colspan="2">(?:-\w, )?--([a-z0-9_-]+)(?: ([^<&]+))?`)

func (r reference) git(ctx context.Context, args ...string) (string, error) {
	return output(ctx, r.checkout, "git", args...)
}

func page(program string) string { return path.Join(referenceDir, program+".md") }

func referenceFlags(text string) map[string]profiles.Type {
	flags := map[string]profiles.Type{}
	for _, m := range referenceFlag.FindAllStringSubmatch(text, -1) {
		flags[m[1]] = pflagType(m[2])
	}
	return flags
}

// apply makes the changes that the commit made to a program's page. The page as a whole would be
// worse than the table before it: it lacks hidden flags, blurs types and has flags of its generator.
// A flag that left the page may only have been hidden, so it is not recorded as removed.
func (r reference) apply(ctx context.Context, program string, flags map[string]profiles.Type) error {
	var listed [2]map[string]profiles.Type
	for i, commit := range []string{r.commit + "^", r.commit} {
		text, err := r.git(ctx, "show", commit+":"+page(program))
		if err != nil {
			return err
		}
		if listed[i] = referenceFlags(text); len(listed[i]) == 0 {
			return fmt.Errorf("%s lists no flags at %s", page(program), commit)
		}
	}
	before, after := listed[0], listed[1]
	for name, kind := range after {
		if before[name] == "" && flags[name] == "" {
			flags[name] = kind
		}
	}
	maps.DeleteFunc(flags, func(name string, _ profiles.Type) bool { return before[name] != "" && after[name] == "" })
	return nil
}

// everListed returns each flag that the reference listed at any time up to the commit, and each
// gate that it then called removed. It stands in for the tables before the oldest.
func (r reference) everListed(ctx context.Context) (*profiles.Options, error) {
	options := &profiles.Options{Flags: map[string]profiles.Table[profiles.Type]{}}
	for program := range stoppers("") {
		history, err := r.git(ctx, "log", "--patch", "--format=", r.commit, "--", page(program))
		if err != nil {
			return nil, err
		}
		options.Flags[program] = profiles.Table[profiles.Type]{Entries: referenceFlags(history)}
	}
	pages, err := r.git(ctx, "grep", "--files-with-matches", "^removed: true", r.commit, "--", referenceDir+"/feature-gates")
	if err != nil {
		return nil, err
	}
	options.Gates.Entries = map[string]profiles.Gate{}
	for _, file := range strings.Fields(pages) {
		options.Gates.Entries[strings.TrimSuffix(path.Base(file), ".md")] = profiles.Gate{}
	}
	return options, nil
}

// derivedFlags makes a release's flags without its binaries: those of the release before, changed
// as the reference and the release notes say.
func derivedFlags(ctx context.Context, version string, previous *profiles.Options, docs reference) (map[string]profiles.Table[profiles.Type], error) {
	r, err := parseRelease(version)
	if err != nil {
		return nil, err
	}
	changes, ok := announced[r.minor]
	if !ok {
		return nil, fmt.Errorf("nothing is recorded from the release notes of %s; add it to announced.go, or give -bin", version)
	}
	source := fmt.Sprintf("the table of %s, changed by the release notes of %d.%d", previous.Version, r.major, r.minor)
	if docs.checkout != "" {
		source += " and by commit " + docs.commit + " of kubernetes/website"
	}
	tables := map[string]profiles.Table[profiles.Type]{}
	for program, before := range previous.Flags {
		change := changes[program]
		table := profiles.Table[profiles.Type]{Source: source, Entries: maps.Clone(before.Entries), Removed: slices.Sorted(slices.Values(change.removed))}
		for _, name := range change.removed {
			if table.Entries[name] == "" {
				return nil, fmt.Errorf("%s %s has no --%s to remove; correct announced.go", program, previous.Version, name)
			}
			delete(table.Entries, name)
		}
		maps.Copy(table.Entries, change.added)
		if docs.checkout != "" {
			if err := docs.apply(ctx, program, table.Entries); err != nil {
				return nil, err
			}
		}
		tables[program] = table
	}
	return tables, nil
}
