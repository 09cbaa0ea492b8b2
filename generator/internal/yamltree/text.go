package yamltree

import (
	"fmt"
	"unicode/utf8"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// checkText reports the first character that cannot be meant. The YAML library would refuse most
// of them too, but without a line.
func checkText(file string, text []byte, findings *spec.Findings) bool {
	pos := spec.Pos{File: file, Line: 1, Column: 1}
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r < ' ' && r != '\n' && r != '\t', r >= 0x7f && r < 0xa0, r == 0xfeff:
			findings.Error(pos, fmt.Sprintf("the file holds the control character %U", r), "delete it, or save the file as plain UTF-8 text")
			return false
		case r == '\u00a0' && pos.Column == 1:
			findings.Error(pos, "the line is indented with no-break spaces, as text copied from a web page often is", "replace them with plain spaces")
			return false
		}
		text = text[size:]
		pos.Column++
		if r == '\n' {
			pos.Line, pos.Column = pos.Line+1, 1
		}
	}
	return true
}

// countEntries returns an upper bound on the entries of lists and maps. It is taken before parsing,
// since the parser needs a few hundred bytes for an entry that a file can spell in two.
func countEntries(text []byte) int {
	count := 0
	for i, c := range text {
		switch c {
		case ',', '[', '{':
			count++
		case ':', '-', '?':
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] >= utf8.RuneSelf {
				count++
			}
		}
	}
	return count
}
