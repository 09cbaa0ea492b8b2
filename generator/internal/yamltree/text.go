package yamltree

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// Normalize returns a text file as UTF-8 with Unix line ends and no byte order mark, whichever
// editor saved it.
func Normalize(data []byte) []byte {
	if order, ok := utf16Order(data); ok {
		// The decoder replaces what it cannot read and never fails; checkText finds the rest.
		if decoded, err := unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data); err == nil {
			data = decoded
		}
	}
	for bytes.HasPrefix(data, []byte("\ufeff")) {
		data = data[len("\ufeff"):]
	}
	if bytes.IndexByte(data, '\r') < 0 {
		return data
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}

// utf16Order recognises UTF-16 by its mark, or by the zero byte beside a first character in ASCII.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	if len(data) < 2 || len(data)%2 != 0 {
		return unicode.BigEndian, false
	}
	first, second := data[0], data[1]
	switch {
	case first == 0xff && second == 0xfe, first != 0 && second == 0:
		return unicode.LittleEndian, true
	case first == 0xfe && second == 0xff, first == 0 && second != 0:
		return unicode.BigEndian, true
	}
	return unicode.BigEndian, false
}

// checkText reports the first character that cannot be meant. The YAML library would refuse most
// of them too, but without a line.
func checkText(file string, text []byte, findings *spec.Findings) bool {
	pos := spec.Pos{File: file, Line: 1, Column: 1}
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == utf8.RuneError && size == 1:
			findings.Error(pos, fmt.Sprintf("the byte 0x%02X is not UTF-8", text[0]), "save the file as UTF-8")
			return false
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
