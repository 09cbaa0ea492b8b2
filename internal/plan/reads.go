package plan

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// watched are folders whose programs read them again by themselves.
var watched = []string{"/etc/containerd/certs.d", "/etc/kubernetes/manifests", CNIBinDir, CNIConfDir}

var searchPath = regexp.MustCompile(`\bPATH=`)

// PathsIn returns the absolute paths in a text that a user may have written, such as a unit or an
// argument. Nothing else says which files such a text makes a program read. A line that sets PATH
// names none.
func PathsIn(text string) (paths []string) {
	separates := func(c rune) bool {
		return c > unicode.MaxASCII || !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("_.@+/-", c)
	}
	for line := range strings.Lines(text) {
		if strings.Contains(line, "PATH=") && searchPath.MatchString(line) {
			continue
		}
		for word := range strings.FieldsFuncSeq(line, separates) {
			if start := strings.IndexByte(word, '/'); start >= 0 && start < len(word)-1 {
				paths = append(paths, path.Clean(word[start:]))
			}
		}
	}
	return paths
}

// ResolveReads is the last step in making a plan. Until then a unit's Reads hold whatever it names,
// with a folder standing for the files directly in it. They become the plan's own paths among those,
// with the unit's drop-ins, and with what all of these files name in turn.
func (p *Plan) ResolveReads() {
	contents := map[string]Content{}
	for _, file := range p.Files {
		contents[file.Path] = file.Content
	}
	inputs := slices.Sorted(maps.Keys(p.inputs()))
	for i, unit := range p.Units {
		var reads []string
		for names := append([]string{unit.Path() + ".d"}, unit.Reads...); len(names) > 0; {
			name := names[0]
			if names = names[1:]; slices.Contains(watched, name) {
				continue
			}
			for _, input := range inputs {
				if within := strings.HasPrefix(input, name) && (input == name || path.Dir(input) == name); within && !slices.Contains(reads, input) {
					reads, names = append(reads, input), append(names, PathsIn(string(contents[input]))...)
				}
			}
		}
		slices.Sort(reads)
		p.Units[i].Reads = reads
	}
}
