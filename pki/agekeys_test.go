package pki

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"filippo.io/age/plugin"
	"golang.org/x/crypto/ssh"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

// TestMain lets the test program be an age plugin, whose keys are native ones in a wrapping.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "age-plugin-wrapped" {
		os.Exit(m.Run())
	}
	p := must.Get(plugin.New("wrapped"))
	p.HandleRecipient(func(data []byte) (age.Recipient, error) { return age.ParseX25519Recipient(string(data)) })
	p.HandleIdentity(func(data []byte) (age.Identity, error) { return age.ParseX25519Identity(string(data)) })
	os.Exit(p.Main())
}

func TestEveryKindOfRecipientOpensTheSecrets(t *testing.T) {
	dir := t.TempDir()
	must.Do(os.Symlink(must.Get(os.Executable()), filepath.Join(dir, "age-plugin-wrapped")))
	t.Setenv("PATH", dir)
	native, wrapped, hybrid := must.Get(age.GenerateX25519Identity()), must.Get(age.GenerateX25519Identity()), must.Get(age.GenerateHybridIdentity())
	sshKey := ed25519.NewKeyFromSeed(randomSeed())
	classic := map[string]string{
		native.Recipient().String(): "# created: today\r\n" + native.String() + "\r\n",
		plugin.EncodeRecipient("wrapped", []byte(wrapped.Recipient().String())):                                            plugin.EncodeIdentity("wrapped", []byte(wrapped.String())),
		strings.TrimSpace(string(ssh.MarshalAuthorizedKey(must.Get(ssh.NewPublicKey(sshKey.Public()))))) + " alice@laptop": string(pem.EncodeToMemory(must.Get(ssh.MarshalPrivateKey(sshKey, "")))),
	}
	secrets := must.Get(NewSecrets("demo", time.Now()))
	// age does not mix keys that withstand quantum computers with others.
	for _, keys := range []map[string]string{classic, {hybrid.Recipient().String(): hybrid.String()}} {
		file := must.Get(secrets.Marshal(slices.Collect(maps.Keys(keys))))
		for public, private := range keys {
			if got, err := ParseSecrets(file, private); err != nil || !bytes.Equal(got.IdentitySeed, secrets.IdentitySeed) {
				t.Errorf("%.20s: %v", public, err)
			}
			if IsPrivateKey(public) || !IsPrivateKey(private) {
				t.Errorf("the halves of %.20s are mistaken for each other", public)
			}
		}
	}
}

func TestACredentialHoldsNoKeyOfTheCluster(t *testing.T) {
	secrets := must.Get(NewSecrets("demo", time.Now()))
	holder := Holder{Name: "alice", Role: BackupAccess, Issued: 7, Expires: time.Now().Add(time.Hour).UTC().Truncate(time.Second)}
	file := must.Get(must.Get(secrets.Credential(holder)).Marshal())
	// What it says of its holder beside the certificate counts for nothing.
	got := must.Get(ParseCredential(bytes.Replace(file, []byte(`"backup"`), []byte(`"operator"`), 1)))
	if _, err := got.Cluster.BackupIdentities(); err == nil || got.Holder != holder || bytes.Count(file, []byte("BEGIN PRIVATE KEY")) != 1 ||
		got.Cluster.EncryptionKeys != nil || must.Get(got.Cluster.BackupRecipient()) != must.Get(secrets.BackupRecipient()) {
		t.Errorf("it is\n%s", file)
	}
	if _, err := ParseCredential(must.Get(secrets.Marshal(nil))); err == nil {
		t.Error("the secrets file passes for a credential")
	}
}

func FuzzParseCredential(f *testing.F) {
	f.Add(must.Get(must.Get(must.Get(NewSecrets("demo", time.Now())).Credential(Holder{Name: "a", Role: ReaderAccess, Expires: time.Now()})).Marshal()))
	f.Fuzz(func(t *testing.T, file []byte) {
		if c, err := ParseCredential(file); err == nil && !slices.Contains(CredentialRoles, c.Holder.Role) {
			t.Errorf("the role is %q", c.Holder.Role)
		}
	})
}
