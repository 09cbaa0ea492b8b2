package store

import "testing"

func TestHoldersOfEveryFormatAreRead(t *testing.T) {
	for value, want := range map[string]Holder{
		`{"job":"renewal","node":"cp-1"}`: {Renewal, "cp-1"},
		"the renewal on cp-1":             {Renewal, "cp-1"},
		"the reboot of cp-2":              {Reboot, "cp-2"},
		"the rollout, for cp-3":           {Rollout, "cp-3"},
		"cp-1":                            {Conducting, "cp-1"},
		"7":                               {Conducting, "7"},
		"null":                            {Conducting, "null"},
	} {
		if got := holderOf([]byte(value)); got != want {
			t.Errorf("%s is read as %+v", value, got)
		}
	}
}
