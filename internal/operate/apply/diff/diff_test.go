package diff

import (
	"cmp"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func file(content string) plan.Plan {
	return plan.Plan{Files: []plan.File{{Path: "/f", Mode: 0o644, Content: plan.Content(content)}}}
}

func manifest(name, content string) plan.Plan {
	return plan.Plan{Manifests: []plan.Manifest{{Name: name, Content: content}}}
}

func TestBetween(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, env: [{name: DB_PASSWORD, value: WORD}]}"
	for name, c := range map[string]struct {
		before, after plan.Plan
		want          string
	}{
		"a nested setting":      {file("a:\n  b: 1\n  c: 2\n"), file("a:\n  b: 1\n  c: 3\n"), "~ file /f\n      a:\n    -   c: 2\n    +   c: 3"},
		"the last line goes":    {file("a\nb\n"), file("a\n"), "~ file /f\n    - b"},
		"only the line break":   {file("a\n"), file("a"), "~ file /f (the line break at its end)"},
		"bytes":                 {file("a"), file("\xff"), "~ file /f (not text)"},
		"a terminal's command":  {file(""), file("\x1b[2J"), "~ file /f\n    + \ufffd[2J"},
		"a file goes":           {file("a"), plan.Plan{}, "- file /f"},
		"a secret made public":  {plan.Plan{Files: []plan.File{{Path: "/f", Mode: 0o600, Content: plan.Content("a"), Secret: true}}}, file("b"), "~ file /f (mode 0600 -> mode 0644; secret, not shown)"},
		"a duration":            {plan.Plan{}, plan.Plan{Cluster: plan.Cluster{CertLifetime: time.Hour}}, "~ settings cluster\n    - certLifetime: 0s\n    + certLifetime: 1h0m0s"},
		"an object moves":       {manifest("a.yaml", pod), manifest("b.yaml", pod), ""},
		"an object goes":        {manifest("a.yaml", pod), plan.Plan{}, "- object Pod a (it stays in the cluster, since manifests are never pruned)"},
		"a secret in a list":    {manifest("a", "{apiVersion: v1, kind: SecretList, items: [{metadata: {name: s}, data: {a: b}}]}"), manifest("a", "{apiVersion: v1, kind: SecretList, items: [{metadata: {name: s}, data: {a: c}}]}"), "~ object Secret s (secret, not shown)"},
		"a password in a pod":   {manifest("a", pod), manifest("a", strings.Replace(pod, "WORD}", "other}", 1)), "~ object Pod a\n      env:\n    -   value: [removed]\n    +   value: [removed]"},
		"only a proxy's secret": {plan.Plan{Sources: plan.Sources{Proxy: plan.Proxy{HTTP: "http://a:b@p"}}}, plan.Plan{Sources: plan.Sources{Proxy: plan.Proxy{HTTP: "http://a:c@p"}}}, ""},
	} {
		changes, err := Between(&c.before, "", &c.after, "")
		var shown []string
		for _, change := range changes {
			shown = append(shown, change.String())
		}
		if got := strings.Join(shown, "\n"); err != nil || got != c.want {
			t.Errorf("%s: got %v and\n%s\nwant\n%s", name, err, got, c.want)
		}
	}
}

func TestWhatIsMasked(t *testing.T) {
	for text, want := range map[string]string{
		"AWS_SECRET_ACCESS_KEY=hunter2":                           "AWS_SECRET_ACCESS_KEY=[removed]",
		"  secretKey: hunter2":                                    "  secretKey: [removed]",
		`password_hash = "hunter2"`:                               "password_hash = [removed]",
		`Environment="PASSWORD=correct horse"`:                    `Environment="PASSWORD=[removed]`,
		"export TOKEN='a b'":                                      "export TOKEN=[removed]",
		"token: |\n  hunter2\n\n  more\nafter: kept":              "token: |\n  [removed]\n  [removed]\n  [removed]\nafter: kept",
		"--token-auth-file=/etc/tokens":                           "",
		"secretName: tls":                                         "",
		"automountServiceAccountToken: false":                     "",
		"--feature-gates=ServiceAccountTokenJTI=true,Other=false": "",
	} {
		if got := strings.Join(mask(splitLines(text)), "\n"); got != cmp.Or(want, text) {
			t.Errorf("%q is shown as %q", text, got)
		}
	}
}

func TestEveryDifferenceIsShown(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a:\n", "  b: 1\n", "  - c\n", "[s]\n", "\n", "d", "\r\n"}
	text := func() (text string) {
		for range random.IntN(6) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	for range 2000 {
		a, b := text(), text()
		changes := compare(File, parts{"f": {text: a}}, parts{"f": {text: b}})
		if (a == b) != (len(changes) == 0) || a != b && changes[0].Note == "" && len(changes[0].Lines) == 0 {
			t.Fatalf("from %q to %q: %v", a, b, changes)
		}
	}
}
