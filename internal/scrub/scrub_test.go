package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestScrub(t *testing.T) {
	secrets := must.Get(pki.NewSecrets("test", time.Now()))
	scrub := New(secrets)
	unknownKey := must.Get(pki.NewSecrets("test", time.Now())).EtcdCA[0].Key
	unknownLine, knownLine := strings.Split(unknownKey, "\n")[2], strings.Split(secrets.ServiceAccountKeys[0], "\n")[5]
	atRest, seed := base64.RawStdEncoding.EncodeToString(secrets.EncryptionKeys[0]), hex.EncodeToString(secrets.IdentitySeed)
	encodedKey := base64.StdEncoding.EncodeToString([]byte(unknownKey))
	for _, test := range []struct{ name, text, secret string }{
		{"a line of a known key", "read " + knownLine + " from it", knownLine},
		{"the key for Secrets at rest", "- " + atRest + "=", atRest},
		{"the seed in hex", seed, seed},
		{"a node's key", unknownKey, unknownLine},
		{"a node's key in the journal", "sh[7]: " + strings.ReplaceAll(unknownKey, "\n", "\nsh[7]: "), unknownLine},
		{"a node's key that another line cuts", strings.Replace(unknownKey, "\n", "\nStarted.\n", 1), unknownLine},
		{"a node's key on one line", "key=" + strconv.Quote(unknownKey), unknownLine},
		{"a node's key in a kubeconfig", "client-key-data: " + encodedKey, encodedKey[60:]},
		{"a URL's password", "proxy http://me:p@ss-word@proxy:3128/x", "ss-word"},
		{"a token", "got eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0abc.c2lnbmF0dXJl", "c2lnbmF0dXJl"},
		{"a header", "Authorization: Basic bWU6aHVudGVyMg==", "bWU6aHVudGVyMg"},
		{"a flag", "--oidc-client-secret=hunter2 --v=2", "hunter2"},
		{"a quoted value", `config="{\"Password\":\"hunter two\"}"`, "two"},
	} {
		t.Run(test.name, func(t *testing.T) {
			if got := scrub(test.text + "\nthe next line, which stays.\n"); strings.Contains(got, test.secret) || !strings.Contains(got, "which stays.") {
				t.Errorf("got %q", got)
			}
			if got := scrub(strconv.Quote(test.text)); strings.Contains(got, test.secret) || !json.Valid([]byte(got)) {
				t.Errorf("in JSON, got %s", got)
			}
		})
	}
	harmless := "open /etc/rekindle/secrets/encryption.yaml: no such file; see https://192.0.2.1:6443/readyz\nshould be " + strings.Repeat("0f", 32)
	if got := scrub(harmless); got != harmless {
		t.Errorf("harmless text became %q", got)
	}
}
