package planner

import (
	"fmt"
	"strings"
	"unicode"
)

// section is a part of a unit file: its name and its lines.
type section struct {
	name  string
	lines []string
}

func (s *section) set(key, value string) { s.lines = append(s.lines, key+"="+value) }

func unitText(sections ...section) string {
	texts := make([]string, len(sections))
	for i, s := range sections {
		texts[i] = "[" + s.name + "]\n" + strings.Join(s.lines, "\n") + "\n"
	}
	return strings.Join(texts, "\n")
}

// commandLine returns a value for ExecStart, with one argument on each line.
func commandLine(program string, fs flags) string {
	words := []string{program}
	for _, f := range fs {
		if f.variable {
			words = append(words, f.String())
		} else {
			words = append(words, quoteWord(f.String()))
		}
	}
	return strings.Join(words, " \\\n  ")
}

// quoteWord writes one argument of ExecStart so that systemd neither splits nor expands it.
func quoteWord(word string) string {
	special := func(c rune) bool {
		return c > unicode.MaxASCII || !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("-_=/.,:@+[]", c)
	}
	if !strings.ContainsFunc(word, special) {
		return word
	}
	var quoted strings.Builder
	quoted.WriteByte('"')
	for _, c := range []byte(word) {
		switch {
		case c == '%' || c == '$':
			quoted.Write([]byte{c, c})
		case c == '"' || c == '\\':
			quoted.Write([]byte{'\\', c})
		case c < ' ' || c > '~':
			fmt.Fprintf(&quoted, `\x%02x`, c)
		default:
			quoted.WriteByte(c)
		}
	}
	quoted.WriteByte('"')
	return quoted.String()
}

// variable is one entry of an environment.
type variable struct{ name, value string }

var environmentEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")

// environment returns the content of an EnvironmentFile, in which systemd expands nothing.
func environment(variables []variable) string {
	var text strings.Builder
	for _, v := range variables {
		text.WriteString(v.name + `="` + environmentEscapes.Replace(v.value) + "\"\n")
	}
	return text.String()
}
