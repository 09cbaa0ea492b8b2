// Package diff says, for people, how two plans differ. What it returns holds no secret.
package diff

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// Kind is a class of things in a plan.
type Kind string

// The kinds, in the order in which they are shown.
const (
	Program     Kind = "program"
	Setting     Kind = "settings"
	Unit        Kind = "unit"
	File        Kind = "file"
	Certificate Kind = "certificate"
	Object      Kind = "object"
)

// Action is what becomes of a thing.
type Action string

// The actions.
const (
	Add    Action = "add"
	Modify Action = "change"
	Remove Action = "remove"
)

// Change is the difference in one thing.
type Change struct {
	Kind   Kind   `json:"kind"`
	Name   string `json:"name"`
	Action Action `json:"action"`
	// Note says what the lines do not, such as a new version or that the content is hidden.
	Note string `json:"note,omitempty"`
	// Lines start with "+ ", with "- " or, for the headings that those are under, with two spaces.
	Lines []string `json:"lines,omitempty"`
}

// part is one thing of a plan, as it is compared.
type part struct {
	// label is a short property, such as a version or a mode.
	label string
	text  string
	// secret hides the text, and brief shows it only in comparison with another.
	secret, brief bool
}

type parts map[string]part

// Between returns what it takes to get from one plan to another, each with the digest of its firstboot.
func Between(before *plan.Plan, beforeFirstboot string, after *plan.Plan, afterFirstboot string) ([]Change, error) {
	settingsBefore, err1 := settings(before)
	settingsAfter, err2 := settings(after)
	certificatesBefore, err3 := certificates(before)
	certificatesAfter, err4 := certificates(after)
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return nil, fmt.Errorf("comparing the plans of %s: %w", after.Node.Name, err)
	}
	return slices.Concat(
		compare(Program, programs(before, beforeFirstboot), programs(after, afterFirstboot)),
		compare(Setting, settingsBefore, settingsAfter),
		compare(Unit, units(before), units(after)),
		compare(File, files(before, beforeFirstboot), files(after, afterFirstboot)),
		compare(Certificate, certificatesBefore, certificatesAfter),
		compareObjects(before.Manifests, after.Manifests),
	), nil
}

func compare(kind Kind, before, after parts) []Change {
	both := maps.Clone(before)
	maps.Copy(both, after)
	var changes []Change
	for _, name := range slices.Sorted(maps.Keys(both)) {
		old, was := before[name]
		next, is := after[name]
		if was == is && old.label == next.label && old.text == next.text {
			continue
		}
		change := Change{Kind: kind, Name: printable(name), Action: Modify}
		var notes []string
		switch {
		case !was:
			change.Action, notes = Add, []string{next.label}
		case !is:
			change.Action = Remove
		case old.label != next.label:
			notes = []string{old.label + " -> " + next.label}
		}
		switch {
		case !is, !was && next.brief, old.text == next.text:
		case kind == Program && old.label != next.label: // another version has other downloads
		case old.secret || next.secret:
			notes = append(notes, "secret, not shown")
		case !utf8.ValidString(old.text) || !utf8.ValidString(next.text):
			notes = append(notes, "not text")
		default:
			if change.Lines = changedLines(splitLines(old.text), splitLines(next.text)); change.Lines == nil {
				notes = append(notes, "the line break at its end")
			}
		}
		change.Note = printable(strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; "))
		changes = append(changes, change)
	}
	return changes
}

func programs(p *plan.Plan, firstboot string) parts {
	all := parts{"firstboot": {label: fmt.Sprintf("%.12s", firstboot)}}
	for _, a := range p.Artifacts {
		lines := []string{"from " + a.URL}
		if a.SHA256 != "" {
			lines = append(lines, "pinned to "+a.SHA256)
		}
		for _, install := range a.Install {
			lines = append(lines, "installs "+install.Path)
		}
		all[a.Name] = part{label: a.Version.String(), text: strings.Join(lines, "\n"), brief: true}
	}
	return all
}

func units(p *plan.Plan) parts {
	all := parts{}
	for _, u := range p.Units {
		state := "not enabled"
		if u.Enabled {
			state = "enabled"
		}
		// Without the backslashes, a flag that is added at the end does not change the one before it.
		all[u.Name] = part{label: state, text: strings.ReplaceAll(u.Content, " \\\n", "\n")}
	}
	return all
}

// files leaves out firstboot's digest, whose change is shown as the program's.
func files(p *plan.Plan, firstboot string) parts {
	all := parts{}
	for _, f := range p.Files {
		text := string(f.Content)
		if firstboot != "" {
			text = strings.Replace(text, `REKINDLE_DIGEST="`+firstboot+`"`, "REKINDLE_DIGEST", 1)
		}
		all[f.Path] = part{label: fmt.Sprintf("mode %04o", uint32(f.Mode)), text: text, secret: f.Secret}
	}
	return all
}

var marks = map[Action]string{Add: "+", Modify: "~", Remove: "-"}

// shownLines keeps one large file from burying the rest.
const shownLines = 60

// String returns a line that names the thing, and its lines indented below it.
func (c Change) String() string {
	text := fmt.Sprintf("%s %s %s", marks[c.Action], c.Kind, c.Name)
	if c.Note != "" {
		text += " (" + c.Note + ")"
	}
	for _, line := range c.Lines[:min(len(c.Lines), shownLines)] {
		text += "\n    " + line
	}
	if len(c.Lines) > shownLines {
		text += fmt.Sprintf("\n    and %d more lines, which --json has", len(c.Lines)-shownLines)
	}
	return text
}
