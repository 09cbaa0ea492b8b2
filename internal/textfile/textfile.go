// Package textfile turns the bytes of a user's file into text, whichever editor saved it.
package textfile

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Remedy is what a user can do about any Fault.
const Remedy = "save the file as UTF-8"

// A Fault says where and why a file is not text. It quotes one byte at most, since a file may hold secrets.
type Fault struct {
	Line, Column int
	Cause        string
	// Binary is set for a file with a zero byte, and not for what is probably text in an older encoding.
	Binary bool
}

// Decode returns a file as UTF-8 with Unix line ends and no byte order mark. It reads UTF-8, and UTF-16 that starts
// with a mark. Anything else is a fault, since a guess could change a name or a password unnoticed. The bytes are
// returned even then, for formats such as PEM that ignore what stands between their parts.
func Decode(data []byte) ([]byte, *Fault) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return data, &Fault{Line: 1, Column: 1, Cause: "the file cannot be decoded: " + err.Error()}
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	return text, check(text)
}

func check(text []byte) *Fault {
	if i := bytes.IndexByte(text, 0); i >= 0 {
		fault := faultAfter(text[:i], "the file holds a zero byte, so it is binary, or UTF-16 without a byte order mark")
		fault.Binary = true
		return fault
	}
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError && size == 1 {
			return faultAfter(text[:i], fmt.Sprintf("the byte 0x%02X is not UTF-8", text[i]))
		}
		i += size
	}
	return nil
}

// faultAfter returns a fault at the character that follows the given start of a file.
func faultAfter(start []byte, cause string) *Fault {
	lastLine := start[bytes.LastIndexByte(start, '\n')+1:]
	return &Fault{Line: bytes.Count(start, []byte("\n")) + 1, Column: utf8.RuneCount(lastLine) + 1, Cause: cause}
}
