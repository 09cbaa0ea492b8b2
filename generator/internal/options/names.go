package options

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// vocabulary is one kind of name: a program's flags, the gates, or the fields of a kubelet setting.
type vocabulary[T any] struct {
	owner  string // the program or project that has the names
	noun   string
	dashes string // in front of each name in a message
	table  func(*profiles.Options) profiles.Table[T]
	// elsewhere, if set, may return a remedy for a name that is right in another place.
	elsewhere func(name string) string
}

// lookUp returns a name's entry, or reports why there is none.
func (v vocabulary[T]) lookUp(ch *checker, name string, pos spec.Pos) (T, bool) {
	r := ch.release
	table := v.table(r.Options)
	entry, ok := table.Entries[name]
	if ok || ch.gaveUp() || ch.judged[mention{v.owner, name, pos}] {
		return entry, ok
	}
	ch.judged[mention{v.owner, name, pos}] = true
	if ch.gaveUp() {
		ch.findings.Error(pos, fmt.Sprintf("more than %d flags, gates and settings are unknown, so the rest are not checked", maxUnknown), "correct or remove them")
		return entry, false
	}

	subject := fmt.Sprintf("%s %s", v.owner, r.version)
	what := fmt.Sprintf("%s %s", v.noun, quote(v.dashes+name))
	missing := subject + " has no " + what
	doubted := fmt.Sprintf("%s is not known to have the %s, and its table may be incomplete", subject, what)
	remedy := func(otherwise string) string {
		if meant := nearest(name, table.Entries); meant != "" {
			return fmt.Sprintf("did you mean %q?", v.dashes+meant)
		}
		return otherwise
	}

	if removed := v.removedIn(r, name); removed != "" {
		ch.findings.Error(pos, missing+": it was removed "+removed, remedy("remove it"))
	} else if added := v.addedIn(r, name); added != "" {
		const upgrade = ", or choose a later kubernetes.version"
		if table.Complete && !r.newerPatch {
			ch.findings.Error(pos, missing+": it first appears in "+added, "remove it"+upgrade)
		} else { // a patch release may take a name over from the next minor one
			ch.findings.Warn(pos, doubted+": it is known from "+added+" on", "make sure that your patch release has it"+upgrade)
		}
	} else {
		moved := ""
		if v.elsewhere != nil {
			moved = v.elsewhere(name)
		}
		if table.Complete && !r.newerMinor {
			ch.findings.Error(pos, missing, cmp.Or(moved, remedy("correct or remove it")))
		} else {
			ch.findings.Warn(pos, doubted, cmp.Or(moved, remedy("check it against that release")))
		}
	}
	return entry, false
}

// removedIn says when a name was removed, or nothing.
func (v vocabulary[T]) removedIn(r release, name string) string {
	for minor := r.minor; r.at(minor) != nil; minor-- {
		if slices.Contains(v.table(r.at(minor)).Removed, name) {
			if r.at(minor-1) == nil {
				return fmt.Sprintf("in %d.%d or earlier", r.major, minor)
			}
			return fmt.Sprintf("in %d.%d", r.major, minor)
		}
	}
	return ""
}

// addedIn returns the first later release that has a name, or nothing.
func (v vocabulary[T]) addedIn(r release, name string) string {
	for minor := r.minor + 1; r.at(minor) != nil; minor++ {
		if _, ok := v.table(r.at(minor)).Entries[name]; ok {
			return fmt.Sprintf("%d.%d", r.major, minor)
		}
	}
	return ""
}

// longestName is well above the length of any real name. It bounds the work and the message.
const longestName = 100

func quote(text string) string {
	if len(text) > longestName {
		return fmt.Sprintf("%.*q...", longestName, text)
	}
	return fmt.Sprintf("%q", text)
}

var separators = strings.NewReplacer("-", "", "_", "")

// fold drops what differs between the spellings of a name: max-pods, maxPods, experimental-max-pods.
func fold(name string) string {
	return strings.TrimPrefix(separators.Replace(strings.ToLower(name)), "experimental")
}

// nearest returns the name that got is most likely meant to be, or nothing if none is close.
func nearest[T any](got string, names map[string]T) string {
	if len(got) > longestName {
		return ""
	}
	got = fold(got)
	best, bestDistance := "", max(len(got)/3, 1)+1
	for _, name := range slices.Sorted(maps.Keys(names)) {
		distance := levenshtein.ComputeDistance(got, fold(name))
		if distance < bestDistance || best != "" && distance == bestDistance && len(name) < len(best) {
			best, bestDistance = name, distance
		}
	}
	return best
}
