package manifests

import "testing"

func TestCovers(t *testing.T) {
	const wanted = `{"metadata":{"name":"a"},"rules":[{"verbs":["get","list"]}]}`
	for name, row := range map[string]struct {
		stored string
		covers bool
	}{
		"the server added fields": {`{"metadata": {"name": "a", "uid": "1"}, "rules": [{"verbs": ["get", "list"], "more": 1}]}`, true},
		"a value differs":         {`{"metadata":{"name":"a"},"rules":[{"verbs":["get","watch"]}]}`, false},
		"a list has grown":        {`{"metadata":{"name":"a"},"rules":[{"verbs":["get","list","delete"]}]}`, false},
		"a key is gone":           {`{"metadata":{"name":"a"}}`, false},
		"a list is null":          {`{"metadata":{"name":"a"},"rules":null}`, false},
		"it is not JSON":          {`<html>`, false},
	} {
		if got := covers([]byte(row.stored), []byte(wanted)); got != row.covers {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
