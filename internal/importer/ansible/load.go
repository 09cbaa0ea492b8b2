package ansible

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// ErrNoHosts means that none of the files is an inventory with a host in it.
var ErrNoHosts = errors.New("no inventory with hosts was found")

var (
	anySection = regexp.MustCompile(`(?m)^[ \t]*\[[\w.-]+(:\w+)?\][ \t]*(#.*)?$`)
	yamlStart  = regexp.MustCompile(`\A(\s*#.*\n)*\s*(---|- |\{|[\w.-]+ *:(\s|\z))`)
	yamlExts   = []string{".yml", ".yaml", ".json"}
)

func encrypted(f source.File) bool { return strings.HasPrefix(f.Text, "$ANSIBLE_VAULT") }

// Load reads inventories and playbooks, with the group_vars and host_vars beside them and in
// varsHomes. Any other file of variables that the user named counts as --extra-vars.
func Load(files []source.File, varsHomes []string, ledger *source.Ledger) (*Inventory, error) {
	l := loader{inv: newInventory(ledger)}
	for _, f := range files {
		refusal, err := l.read(f)
		switch {
		case err != nil:
			return nil, err
		case refusal != "" && !f.Found:
			return nil, f.At(1).Errorf("%s", refusal)
		case refusal != "":
			l.refused = append(l.refused, source.Omission{Pos: f.At(0), Reason: refusal})
		}
	}
	inv := l.inv
	if len(inv.Hosts) == 0 {
		return nil, ErrNoHosts
	}
	for _, o := range l.refused {
		if !slices.ContainsFunc(inv.plays, func(p *play) bool { return slices.Contains(p.files, o.Pos.File) }) {
			ledger.Omit(o.Pos, o.Name, o.Reason)
		}
	}
	var seen []string
	for _, dir := range slices.Concat(l.inventoryDirs, l.playbookDirs, varsHomes) {
		abs, err := filepath.Abs(dir)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(seen, abs) {
			seen = append(seen, abs)
			if err := inv.readVarsFolder(dir); err != nil {
				return nil, err
			}
		}
	}
	return inv, nil
}

type loader struct {
	inv                         *Inventory
	inventoryDirs, playbookDirs []string
	refused                     []source.Omission
}

// read returns the reason if the file is of a kind that cannot be used.
func (l *loader) read(f source.File) (refusal string, err error) {
	const (
		dynamic   = " is never run; save the output of `ansible-inventory --list --yaml --export` and import that"
		unrelated = "the file is not an inventory or a playbook, and was not read"
	)
	dir, ext := filepath.Dir(f.Path), strings.ToLower(filepath.Ext(f.Path))
	switch {
	case encrypted(f):
		return source.Vault + "; if the file describes the cluster, import a decrypted copy", nil
	case strings.HasPrefix(f.Text, "#!") && !slices.Contains(yamlExts, ext):
		return "a script" + dynamic, nil
	case f.Found && slices.Contains([]string{".cfg", ".md", ".rst", ".toml", ".conf"}, ext):
		return unrelated, nil
	case !slices.Contains(yamlExts, ext) && !yamlStart.MatchString(f.Text):
		if f.Found && ext != ".ini" && !anySection.MatchString(f.Text) {
			return unrelated, nil
		}
		l.inventoryDirs, l.inv.Files = append(l.inventoryDirs, dir), append(l.inv.Files, f.Path)
		return "", l.inv.readINI(f)
	}
	docs, err := f.YAML()
	if err != nil || len(docs) == 0 {
		return "", err
	}
	switch doc := docs[0]; {
	case len(docs) > 1 && !f.Found:
		return "", docs[1].Pos.Errorf("a second YAML document starts here; Ansible reads files of one")
	case len(docs) > 1:
	case isPlaybook(doc):
		l.playbookDirs = append(l.playbookDirs, dir)
		return "", l.inv.readPlaybook(doc, dir)
	case doc.Get("plugin").Is(source.String):
		return "an inventory plugin" + dynamic, nil
	case isInventory(doc):
		l.inventoryDirs, l.inv.Files = append(l.inventoryDirs, dir), append(l.inv.Files, f.Path)
		return "", l.inv.readYAML(doc)
	case doc.Kind == source.Map && f.Found:
		return "the file was not read; if you pass it to Ansible with -e, name it on the command line", nil
	case doc.Kind == source.Map:
		l.inv.extra = append(l.inv.extra, l.inv.record(doc))
		return "", nil
	}
	return unrelated, nil
}
