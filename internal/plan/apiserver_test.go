package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	ownKey   = "{secretbox: {keys: [{name: key1, secret: b3du}]}}"
	swapped  = "{secretbox: {keys: [{name: key1, secret: c3dhcA==}]}}"
	theirKey = "{aescbc: {keys: [{name: mine, secret: dGhlaXJz}]}}"
	vault    = "{kms: {apiVersion: v2, name: vault}}"
	noKey    = "{identity: {}}"
)

func rule(resources string, providers ...string) string {
	return fmt.Sprintf("- {resources: [%s], providers: [%s]}\n", resources, strings.Join(providers, ", "))
}

// serving returns a plan whose API server has some arguments.
func serving(arguments ...string) *plan.Plan {
	p := &plan.Plan{Units: []plan.Unit{{Name: plan.APIServerUnit}}}
	p.APIServer.EncryptionConfig = plan.EncryptionConfigPath
	for _, argument := range arguments {
		name, value, _ := strings.Cut(argument, "=")
		p.APIServer.Note(name, value)
	}
	return p
}

func encrypting(rules ...string) *plan.Plan {
	p := serving("encryption-provider-config=/etc/keys.yaml")
	p.Files = []plan.File{{Path: "/etc/keys.yaml", Content: plan.Content("resources:\n" + strings.Join(rules, ""))}}
	return p
}

func TestNoChangeLeavesStoredDataOrTokensBehind(t *testing.T) {
	usual, elsewhere := rule("secrets", ownKey, noKey), serving("encryption-provider-config=/mnt/keys.yaml")
	second := encrypting(rule("secrets", ownKey, theirKey, noKey))
	const issuer = "service-account-issuer="
	for name, row := range map[string]struct {
		from, to *plan.Plan
		refusal  string
	}{
		"no change":                   {serving(), serving(), ""},
		"a file with only a new key":  {serving(), encrypting(rule("secrets", theirKey, noKey)), `need the secretbox key "key1"`},
		"a new key that writes":       {serving(), encrypting(rule("secrets", theirKey, ownKey, noKey)), `stored with the aescbc key "mine"`},
		"a new key that only reads":   {serving(), second, ""},
		"which then writes":           {second, encrypting(rule("secrets", theirKey, ownKey, noKey)), ""},
		"and is taken away":           {second, serving(), `need the aescbc key "mine"`},
		"another secret by that name": {serving(), encrypting(rule("secrets", swapped, noKey)), "lacks or changes"},
		"a KMS that writes":           {serving(), encrypting(rule("secrets", vault, ownKey, noKey)), `kms v2 key "vault"`},
		"no encryption":               {serving(), serving("encryption-provider-config="), "need the secretbox key"},
		"one more resource at once":   {serving(), encrypting(rule("secrets, configmaps", ownKey, noKey)), "configmaps would be stored"},
		"one more, to be read only":   {serving(), encrypting(usual, rule("configmaps", noKey, ownKey)), ""},
		"everything at once":          {serving(), encrypting(rule("'*.*'", ownKey, noKey)), "*.* would be stored"},
		"a wildcard that narrows":     {encrypting(rule("'*.*'", ownKey)), encrypting(rule("'*.'", ownKey)), "stored *.* may need"},
		"a wildcard that covers":      {encrypting(rule("'*.'", ownKey)), encrypting(rule("secrets", ownKey), rule("'*.'", ownKey)), ""},
		"an exemption":                {encrypting(rule("'*.*'", ownKey, noKey)), encrypting(rule("events", noKey), rule("'*.*'", ownKey, noKey)), "stored events"},
		"a file from elsewhere":       {serving(), elsewhere, "/mnt/keys.yaml is not among"},
		"which stays":                 {elsewhere, elsewhere, ""},
		"a file that is broken":       {serving(), encrypting("- [dGhlaXJz"), "is not an EncryptionConfiguration"},
		"an issuer that goes":         {serving(issuer + "a"), serving(issuer + "b"), "from the issuer a"},
		"an issuer that stays":        {serving(issuer + "a"), serving(issuer+"b", issuer+"a"), ""},
		"other audiences":             {serving(issuer + "a"), serving(issuer+"a", "api-audiences=x,y"), "for the audience a"},
		"more audiences":              {serving(issuer + "a"), serving(issuer+"a", "api-audiences=x,a"), ""},
		"a worker":                    {serving(issuer + "a"), &plan.Plan{}, ""},
	} {
		err := plan.CheckStored(row.from, row.to, []byte("resources:\n"+usual))
		if (err == nil) != (row.refusal == "") || !strings.Contains(fmt.Sprint(err), row.refusal) {
			t.Errorf("%s: got %v, want %q", name, err, row.refusal)
		}
		if text := fmt.Sprint(err); strings.Contains(text, "theirs") || strings.Contains(text, "dGhlaXJz") {
			t.Errorf("%s: %q shows a key", name, text)
		}
	}
}
