package ansible

import (
	"errors"
	"regexp"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

var (
	sectionLine = regexp.MustCompile(`^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:#.*)?$`)
	childLine   = regexp.MustCompile(`^([^:\]\s]+)\s*(?:#.*)?$`)
)

func (inv *Inventory) readINI(f source.File) error {
	// A group may be used before its own section, but must have one.
	type use struct {
		group string
		pos   source.Pos
	}
	var uses []use
	declared := map[string]bool{}
	for name := range inv.groups {
		declared[name] = true
	}

	g, kind := inv.group("ungrouped"), ""
	for i, line := range strings.Split(f.Text, "\n") {
		line, pos := strings.TrimSpace(line), f.At(i+1)
		if line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		var err error
		switch section := sectionLine.FindStringSubmatch(line); {
		case section != nil:
			g, kind = inv.group(section[1]), section[2]
			switch kind {
			case "vars":
				uses = append(uses, use{g.name, pos})
			case "", "hosts", "children":
				declared[g.name] = true
			default:
				err = pos.Errorf("the section is of an unknown kind; write [GROUP], [GROUP:vars] or [GROUP:children]")
			}
		case line[0] == '[' && line[len(line)-1] == ']':
			err = pos.Errorf("the section's name is not valid; write [GROUP] without spaces")
		case kind == "vars":
			key, value, ok := strings.Cut(line, "=")
			if !ok {
				return pos.Errorf("a variable was expected; write NAME=VALUE")
			}
			g.vars = append(g.vars, inv.record(mapOf(strings.TrimSpace(key), iniValue(strings.TrimSpace(value), pos))))
		case kind == "children":
			child := childLine.FindStringSubmatch(line)
			if child == nil {
				return pos.Errorf("a group was expected; write one name on each line")
			}
			uses = append(uses, use{child[1], pos})
			err = g.addChild(inv.group(child[1]), pos)
		default:
			err = inv.readHostLine(line, pos, g)
		}
		if err != nil {
			return err
		}
	}
	for _, u := range uses {
		if !declared[u.group] {
			return u.pos.Errorf("the group on this line is not declared; correct its name, or add a section for it")
		}
	}
	return nil
}

func (inv *Inventory) readHostLine(line string, pos source.Pos, g *group) error {
	words, err := shellWords(line)
	if err != nil {
		return pos.Errorf("%w", err)
	}
	// Ansible would take this for a host's name, and messages show those.
	if len(words) == 0 || strings.Contains(words[0], "=") || source.HoldsSecret(words[0]) {
		return pos.Errorf("a host was expected; put variables after its name, or under [GROUP:vars]")
	}
	vars := &source.Value{Kind: source.Map, Pos: pos}
	for _, word := range words[1:] {
		key, value, ok := strings.Cut(word, "=")
		if !ok {
			return pos.Errorf("NAME=VALUE was expected after the host; quote a value that holds spaces")
		}
		vars.Put(key, iniValue(value, pos))
	}
	return inv.addHosts(words[0], pos, g, vars)
}

// shellWords splits a line as Python's shlex does. Unlike in a shell, an unquoted # starts a
// comment even inside a word.
func shellWords(line string) ([]string, error) {
	var words []string
	var word strings.Builder
	var quote byte
	open := false
	finish := func() {
		if open {
			words = append(words, word.String())
		}
		word.Reset()
		open = false
	}
	for i := 0; i < len(line) && (quote != 0 || line[i] != '#'); i++ {
		switch c := line[i]; {
		case c == '\\' && quote != '\'':
			if i++; i == len(line) {
				return nil, errors.New("the line ends in a backslash; a host must fit on one line")
			}
			if quote != 0 && line[i] != quote && line[i] != '\\' {
				word.WriteByte(c)
			}
			word.WriteByte(line[i])
			open = true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote, open = c, true
		case quote == 0 && (c == ' ' || c == '\t'):
			finish()
		default:
			word.WriteByte(c)
			open = true
		}
	}
	if quote != 0 {
		return nil, errors.New("a quote is not closed; close it on the same line")
	}
	finish()
	return words, nil
}

// iniValue is the Python literal that the text spells, or else the text.
func iniValue(text string, pos source.Pos) *source.Value {
	if v := parseLiteral(text, pos, false); v != nil {
		return v
	}
	return &source.Value{Kind: source.String, Raw: text, Pos: pos}
}
