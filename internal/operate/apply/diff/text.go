package diff

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/rekindle-k8s/rekindle/internal/scrub"
)

// changedLines returns the lines that differ, each run of them under the headings that it belongs
// to. The lines around them are left out: they hold names and addresses, which would keep nodes
// that get the same change from being shown together.
func changedLines(before, after []string) []string {
	shownBefore, shownAfter := mask(before), mask(after)
	var lines, said []string
	for _, op := range difflib.NewMatcher(before, after).GetOpCodes() {
		if op.Tag == 'e' {
			continue
		}
		text, at := shownAfter, op.J1
		if op.I1 < op.I2 {
			text, at = shownBefore, op.I1
		}
		above := headings(text, at)
		if !slices.Equal(above, said) {
			lines, said = append(lines, marked("  ", above)...), above
		}
		lines = slices.Concat(lines, marked("- ", shownBefore[op.I1:op.I2]), marked("+ ", shownAfter[op.J1:op.J2]))
	}
	return lines
}

func marked(mark string, lines []string) []string {
	all := make([]string, len(lines))
	for i, line := range lines {
		all[i] = mark + line
	}
	return all
}

// headings returns the keys that a line of YAML is under, or the section of a line of TOML or INI.
func headings(lines []string, at int) []string {
	var above []string
	depth := indent(lines[at])
	for _, line := range slices.Backward(lines[:at]) {
		switch text := strings.TrimSpace(line); {
		case strings.HasPrefix(line, "[") && strings.HasSuffix(text, "]") && !strings.HasPrefix(lines[at], "["):
			return append([]string{line}, above...)
		case strings.HasSuffix(text, ":") && indent(line) < depth:
			above, depth = append([]string{line}, above...), indent(line)
		case text != "":
			depth = min(depth, indent(line))
		}
	}
	return above
}

// indent counts a list's dash, since a list may stand level with its key.
func indent(line string) int { return len(line) - len(strings.TrimLeft(line, " \t-")) }

const secretWord = `(?:password|passwd|passphrase|secret|token|api[-_]?key|access[-_]?key|private[-_]?key)`

var (
	// setting is a name that holds such a word, up to where its value begins.
	setting = regexp.MustCompile(`(?i)` + secretWord + `([\w.-]*)["']?\s*[:=]\s*`)
	// pointer is the end of a name whose value only says where a secret is, or how long it lasts.
	pointer = regexp.MustCompile(`(?i)(file|path|dir|name|ref|ttl|expiration|seconds)$`)
	// secretVariable is the first of the two lines that set a variable in a pod.
	secretVariable = regexp.MustCompile(`(?i)\bname: .*` + secretWord)
	// plainValue is no secret. It may be one gate in a list of them.
	plainValue = regexp.MustCompile(`^(?:$|(?:true|false)(?:$|[,"\s]))`)
	blockValue = regexp.MustCompile(`^[|>][-+0-9]*\s*$`)
)

// secretAt returns where the first secret value of a line begins. All that follows is hidden, since
// each format has its own idea of where a value ends.
func secretAt(line string) (at int, found bool) {
	for _, match := range setting.FindAllStringSubmatchIndex(line, -1) {
		if !pointer.MatchString(line[match[2]:match[3]]) && !plainValue.MatchString(line[match[1]:]) {
			return match[1], true
		}
	}
	return 0, false
}

// mask makes lines fit for a terminal and for a build log.
func mask(lines []string) []string {
	masked := scrub.Lines(lines)
	// block is the indent of the key whose secret goes on in the lines below it, if there is one.
	block := -1
	for i, line := range masked {
		if block >= 0 && (indent(line) > block || strings.TrimSpace(line) == "") {
			masked[i] = strings.Repeat(" ", block+2) + scrub.Removed
			continue
		}
		at, secret := secretAt(line)
		if key, _, found := strings.Cut(line, "value: "); found && i > 0 && secretVariable.MatchString(lines[i-1]) {
			at, secret = len(key+"value: "), true
		}
		if block = -1; secret && blockValue.MatchString(line[at:]) {
			block = indent(line)
		} else if secret {
			line = line[:at] + scrub.Removed
		}
		masked[i] = printable(line)
	}
	return masked
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func splitLines(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}
