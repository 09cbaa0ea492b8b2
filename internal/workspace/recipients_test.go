package workspace

import (
	"strings"
	"testing"
)

func TestWhetherTheSecretsAreEncryptedAsListed(t *testing.T) {
	for name, row := range map[string]struct {
		encrypted        bool
		recorded, listed []string
		cause            string
	}{
		"plain":                        {},
		"decrypted by hand":            {recorded: []string{"a"}},
		"encrypted by hand":            {encrypted: true},
		"the same, in another order":   {true, []string{"a", "b"}, []string{"b", "a", "b"}, ""},
		"one more":                     {true, []string{"a"}, []string{"a", "b"}, "does not open for b"},
		"one swapped":                  {true, []string{"a", "b"}, []string{"a", "c"}, "still opens for b"},
		"all dropped":                  {true, []string{"a"}, nil, "still opens for a"},
		"encrypted by release 96550ac": {true, nil, []string{"a"}, "does not record"},
	} {
		if cause := mismatch(row.encrypted, row.recorded, row.listed); (cause == "") != (row.cause == "") || !strings.Contains(cause, row.cause) {
			t.Errorf("%s: got %q", name, cause)
		}
	}
}
