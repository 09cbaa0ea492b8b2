package member

import "testing"

func TestDataIsGivenUpOnlyWhenTheOthersAgree(t *testing.T) {
	for name, row := range map[string]struct {
		others []dataHash
		agree  bool
	}{
		"nobody answers":      {nil, false},
		"one word against it": {[]dataHash{{5, 1}}, false},
		"two agree":           {[]dataHash{{5, 1}, {5, 1}}, true},
		"another diverged":    {[]dataHash{{5, 1}, {5, 1}, {5, 2}}, false},
		"one is compacting":   {[]dataHash{{5, 1}, {9, 1}}, false},
	} {
		if err := agreement(row.others); (err == nil) != row.agree {
			t.Errorf("%s: %v", name, err)
		}
	}
}
