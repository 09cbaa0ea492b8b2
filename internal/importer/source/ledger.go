package source

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Ledger holds every setting that was read, to tell afterwards which were not carried over.
type Ledger struct {
	settings []Field
	omitted  []Omission
	rules    []Rule
}

// Omission is something that is not carried over.
type Omission struct {
	Pos    Pos
	Name   string
	Reason string
}

// String returns the omission as FILE:LINE: NAME: REASON.
func (o Omission) String() string {
	if o.Name == "" {
		return fmt.Sprintf("%s: %s", o.Pos, o.Reason)
	}
	return fmt.Sprintf("%s: %s: %s", o.Pos, o.Name, o.Reason)
}

// Rule gives the reason for the unused settings whose dotted name matches.
type Rule struct {
	name   *regexp.Regexp
	reason string
}

// Because returns a rule. The pattern is a regular expression that ignores letter case.
func Because(pattern, reason string) Rule { return Rule{regexp.MustCompile("(?i)" + pattern), reason} }

// Add records each entry of a map as a setting, with a prefix before its name.
func (l *Ledger) Add(prefix string, settings *Value) {
	for _, f := range settings.Entries() {
		l.settings = append(l.settings, Field{prefix + f.Key, f.Value})
	}
}

// Omit records something that is left behind and is no setting, such as a host or a file.
func (l *Ledger) Omit(pos Pos, name, reason string) {
	l.omitted = append(l.omitted, Omission{pos, name, reason})
}

// Files returns the files that hold settings.
func (l *Ledger) Files() []string {
	var files []string
	for _, s := range l.settings {
		files = append(files, s.Value.Pos.File)
	}
	return slices.Compact(files)
}

// Explain adds rules. The first that matches a name wins.
func (l *Ledger) Explain(rules ...Rule) { l.rules = append(l.rules, rules...) }

// Omissions lists what was not carried over, by file and line. Settings that share a line and a
// reason share an entry. An empty value sets nothing and is not listed.
func (l *Ledger) Omissions() []Omission {
	all := slices.Clone(l.omitted)
	for _, s := range l.settings {
		all = l.collect(all, s.Key, s.Value)
	}
	slices.SortStableFunc(all, func(a, b Omission) int {
		return cmp.Or(cmp.Compare(a.Pos.File, b.Pos.File), cmp.Compare(a.Pos.Line, b.Pos.Line), cmp.Compare(a.Reason, b.Reason))
	})
	var merged []Omission
	for _, o := range slices.Compact(all) {
		if last := len(merged) - 1; last >= 0 && merged[last].Pos == o.Pos && merged[last].Reason == o.Reason {
			merged[last].Name += ", " + o.Name
			continue
		}
		merged = append(merged, o)
	}
	return merged
}

// collect reports a value as a whole if nobody looked inside it, and otherwise part by part.
func (l *Ledger) collect(all []Omission, name string, v *Value) []Omission {
	if !v.IsSet() || v.taken {
		return all
	}
	if !v.anyPart((*Value).touched) {
		if v.blank() {
			return all
		}
		return append(all, Omission{v.Pos, name, cmp.Or(v.reason, l.reason(name, v))})
	}
	for i, item := range v.Items {
		all = l.collect(all, fmt.Sprintf("%s[%d]", name, i), item)
	}
	for _, f := range v.Fields {
		all = l.collect(all, name+"."+f.Key, f.Value)
	}
	return all
}

func (v *Value) anyPart(test func(*Value) bool) bool {
	return slices.ContainsFunc(v.Items, test) || slices.ContainsFunc(v.Fields, func(f Field) bool { return test(f.Value) })
}

func (v *Value) touched() bool { return v.taken || v.reason != "" || v.anyPart((*Value).touched) }

func (v *Value) blank() bool {
	return strings.TrimSpace(v.Raw) == "" && !v.anyPart(func(part *Value) bool { return part.IsSet() && !part.blank() })
}

func (l *Ledger) reason(name string, v *Value) string {
	switch {
	case v.Kind == Opaque && v.Raw == Vault:
		return Vault
	case v.Kind != Bool && NamesSecret(name):
		return Secret
	}
	for _, rule := range l.rules {
		if rule.name.MatchString(name) {
			return rule.reason
		}
	}
	return "the cluster file has no such setting"
}
