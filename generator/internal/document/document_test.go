package document_test

import (
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator/internal/document"
)

func TestMergedValuesKeepTheirTypesInYAML11(t *testing.T) {
	over, err := document.FromJSON([]byte(`{"list": ["no"], "map": {"big": 9007199254740993, "tiny": 1e-7, "mac": "52:54:00:00:00:11"}, "on": "0644"}`))
	if err != nil {
		t.Fatal(err)
	}
	base := document.Map{"list": []any{"word"}, "map": document.Map{"whole": 2.0}, "on": true, "kind": "first", "text": "two\nlines\n"}
	got, err := document.YAML(document.Merge(base, over, document.Append))
	const want = `kind: first
list:
  - word
  - "no"
map:
  big: 9007199254740993
  mac: "52:54:00:00:00:11"
  tiny: 0.0000001
  whole: 2.0
"on": "0644"
text: |
  two
  lines
`
	if err != nil || string(got) != want {
		t.Errorf("got %v and\n%s", err, got)
	}
}

func TestLongLinesAreNotFolded(t *testing.T) {
	long := strings.Repeat("word ", 40) + "end"
	got, err := document.YAML(document.Map{"command": []string{long, "yes", "1:30"}})
	if want := `command: ["` + long + `", "yes", "1:30"]` + "\n"; err != nil || string(got) != want {
		t.Errorf("got %v and\n%s", err, got)
	}
}

func TestBytesThatAreNotTextAreRefused(t *testing.T) {
	if got, err := document.YAML(document.Map{"command": []string{"\xff"}}); err == nil {
		t.Errorf("got %s", got)
	}
}
