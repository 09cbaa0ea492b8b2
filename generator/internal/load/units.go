package load

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// roleUnit is an entry of units, and the roles that it is for.
type roleUnit struct {
	spec.Unit
	roles []spec.Role
}

var unitName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9:_.\\-]{0,150}(@[A-Za-z0-9:_.\\-]{0,80})?\.(service|socket|timer|path|mount|automount|swap|target|slice)$`)

func (l *loader) units(v *spec.Value) []roleUnit {
	var units []roleUnit
	for _, item := range items(v) {
		name := item.Get("name")
		u := roleUnit{Unit: spec.Unit{Name: textOr(name, ""), Content: textOr(item.Get("content"), ""), Pos: item.Pos}}
		if roles := item.Get("roles"); roles != nil {
			if u.roles = l.roles(roles); len(u.roles) == 0 {
				continue
			}
		}
		installable := l.installable(item.Get("content"))
		u.Enabled = boolOr(item.Get("enabled"), installable)
		switch {
		case !given(name):
		case !unitName.MatchString(u.Name):
			l.Error(name.Pos, quote(u.Name)+" is not the name of a unit", "end it with its type, as in backup.service; a drop-in goes under files")
		case u.Enabled && !installable:
			l.Error(item.Get("enabled").Pos, "the unit "+u.Name+" has no [Install] section, so enabling it would do nothing", "add one, such as WantedBy=multi-user.target, or remove enabled")
		default:
			units = append(units, u)
		}
	}
	return units
}

// unitsFor returns the units that a node gets.
func (l *loader) unitsFor(e *entry) []spec.Unit {
	var units []spec.Unit
	seen := map[string]spec.Pos{}
	for _, u := range e.units {
		if u.roles != nil && !slices.ContainsFunc(u.roles, e.Has) {
			continue
		}
		if first, repeated := seen[u.Name]; repeated {
			l.Error(u.Pos, fmt.Sprintf("the unit %s is already on line %d", u.Name, first.Line), "keep one of them")
			continue
		}
		seen[u.Name], units = u.Pos, append(units, u.Unit)
	}
	slices.SortFunc(units, func(a, b spec.Unit) int { return cmp.Compare(a.Name, b.Name) })
	return units
}

// installable checks a unit's content and reports whether systemd can enable it. A unit of the
// image, which has no content here, is taken on trust.
func (l *loader) installable(content *spec.Value) bool {
	if textOr(content, "") == "" {
		return true
	}
	options, err := unit.DeserializeOptions(strings.NewReader(content.Text))
	if err != nil || len(options) == 0 {
		l.Error(content.Pos, "the content is not a systemd unit", fmt.Sprintf("write Key=value lines under [Section] headings after a |, each line shorter than %d bytes", unit.SYSTEMD_LINE_MAX))
		return true
	}
	return slices.ContainsFunc(options, func(o *unit.UnitOption) bool { return o.Section == "Install" })
}
