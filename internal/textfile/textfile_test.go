package textfile_test

import (
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/textfile"
)

func TestFilesAsPeopleSaveThemGiveTheSameText(t *testing.T) {
	const want = "é\n🔥\n"
	for name, data := range map[string]string{
		"clean":                  want,
		"Notepad":                "\ufeffé\r\n🔥\r\n",
		"CR":                     "é\r🔥\r",
		"UTF-16 from PowerShell": "\xff\xfe\xe9\x00\r\x00\n\x00\x3d\xd8\x25\xdd\r\x00\n\x00",
		"UTF-16, big-endian":     "\xfe\xff\x00\xe9\x00\n\xd8\x3d\xdd\x25\x00\n",
	} {
		if got, fault := textfile.Decode([]byte(data)); fault != nil || string(got) != want {
			t.Errorf("%s: got %q and %+v", name, got, fault)
		}
	}
}

func TestOtherEncodingsAreRefusedWithTheirCause(t *testing.T) {
	for name, c := range map[string]struct {
		data         string
		line, column int
		says         string
	}{
		"Latin-1":               {"a\r\n# caf\xe9\r\n", 2, 6, "0xE9 is not UTF-8"},
		"Latin-1 after a mark":  {"\ufeffé\xe9", 1, 2, "0xE9 is not UTF-8"},
		"UTF-16 without a mark": {"a\x00\n\x00", 1, 2, "UTF-16 without a byte order mark"},
	} {
		_, fault := textfile.Decode([]byte(c.data))
		if fault == nil || fault.Line != c.line || fault.Column != c.column || !strings.Contains(fault.Cause, c.says) {
			t.Errorf("%s: got %+v, want %q at %d:%d", name, fault, c.says, c.line, c.column)
		}
	}
}
