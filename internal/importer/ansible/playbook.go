package ansible

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

type play struct {
	pos     source.Pos
	hosts   *source.Value
	vars    []*source.Value // the weakest first
	files   []string        // its vars_files
	roles   []role
	tasks   []source.Pos
	applied bool
}

type role struct {
	name string
	pos  source.Pos
	vars []*source.Value
}

func isPlaybook(doc *source.Value) bool {
	return slices.ContainsFunc(doc.Items, func(p *source.Value) bool {
		return p.Get("hosts") != nil || builtin(p, "import_playbook") != nil
	})
}

// builtin returns a task's arguments for one of Ansible's own modules, by its short or full name.
func builtin(task *source.Value, module string) *source.Value {
	return source.First(task.Get(module), task.Get("ansible.builtin."+module))
}

func (inv *Inventory) readPlaybook(doc *source.Value, dir string) error {
	for _, body := range doc.Items {
		p := &play{pos: body.Pos, hosts: body.Get("hosts"), vars: body.Get("vars").List()}
		inv.plays = append(inv.plays, p)
		for _, name := range body.Get("vars_files").List() {
			file := strings.TrimPrefix(name.Raw, "{{ playbook_dir }}/")
			if !filepath.IsAbs(file) {
				file = filepath.Join(dir, file)
			}
			vars, err := inv.readVarsFile(file)
			if name.Kind != source.String || errors.Is(err, fs.ErrNotExist) {
				inv.ledger.Omit(name.Pos, "vars_files", "the file was not found; name it on the command line")
				continue
			} else if err != nil {
				return err
			}
			p.vars, p.files = append(p.vars, vars), append(p.files, file)
		}
		for _, entry := range body.Get("roles").List() {
			p.addRole(entry)
		}
		for _, section := range []string{"pre_tasks", "tasks", "post_tasks"} {
			for _, task := range body.Get(section).List() {
				name := source.First(builtin(task, "include_role"), builtin(task, "import_role")).Get("name")
				if name == nil {
					p.tasks = append(p.tasks, task.Pos)
					continue
				}
				p.roles = append(p.roles, role{name.Raw, task.Pos, []*source.Value{task.Get("vars")}})
			}
		}
	}
	return nil
}

func (p *play) addRole(entry *source.Value) {
	r := role{name: entry.Raw, pos: entry.Pos}
	params := &source.Value{Kind: source.Map}
	for _, f := range entry.Fields {
		switch f.Key {
		case "role", "name":
			r.name += f.Value.Raw
		case "vars", "tags", "become", "become_user":
		default:
			params.Fields = append(params.Fields, f)
		}
	}
	r.vars = []*source.Value{entry.Get("vars"), params}
	p.roles = append(p.roles, r)
}

func (r role) mentions(word string) bool {
	return strings.Contains(r.name, word) || anyKeyHolds(r.vars, word)
}

func (p *play) mentions(word string) bool {
	return anyKeyHolds(p.vars, word) || slices.ContainsFunc(p.roles, func(r role) bool { return r.mentions(word) })
}

func anyKeyHolds(maps []*source.Value, word string) bool {
	return slices.ContainsFunc(maps, func(vars *source.Value) bool {
		return slices.ContainsFunc(vars.Entries(), func(f source.Field) bool { return strings.Contains(f.Key, word) })
	})
}

// ApplyPlays gives hosts the variables of each play whose roles or variables have the word in
// their name.
func (inv *Inventory) ApplyPlays(word string) {
	for _, p := range inv.plays {
		if p.applied = p.mentions(word); !p.applied {
			continue
		}
		layers := slices.Clone(p.vars)
		for _, r := range p.roles {
			if r.mentions(word) {
				layers = append(layers, r.vars...)
			} else {
				inv.ledger.Omit(r.pos, "role "+r.name, notRun)
			}
		}
		for _, pos := range p.tasks {
			inv.ledger.Omit(pos, "task", notRun)
		}
		for _, vars := range layers {
			inv.record(vars)
		}
		for _, h := range inv.Hosts {
			if h.matches(p.hosts) {
				h.plays, h.layers = append(h.plays, layers...), nil
			}
		}
	}
}

const notRun = "Rekindle runs no Ansible; use files, units or manifests for what it did"

// matches reports whether a play's pattern selects the host. A template selects every host.
func (h *Host) matches(patterns *source.Value) bool {
	names := []string{h.Name}
	for g := range h.depths() {
		names = append(names, g.name)
	}
	selected, selects := false, false
	for _, pattern := range patterns.List() {
		if strings.Contains(pattern.Raw, "{{") {
			return true
		}
		for _, term := range source.Split(strings.ReplaceAll(pattern.Raw, ":", ",")) {
			hit := slices.ContainsFunc(names, func(name string) bool {
				ok, err := path.Match(strings.TrimLeft(term, "!&"), name)
				return ok && err == nil
			})
			switch {
			case term[0] == '!' && hit, term[0] == '&' && !hit:
				return false
			case term[0] != '!' && term[0] != '&':
				selected, selects = selected || hit, true
			}
		}
	}
	return selected || !selects
}
