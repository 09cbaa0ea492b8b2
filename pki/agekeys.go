package pki

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"filippo.io/age/plugin"
	"filippo.io/age/tag"
	"golang.org/x/crypto/ssh"
)

// No error in this file quotes a key: one that was meant to be public may be a private one, pasted by mistake.

// terminal lets a plugin or an SSH key ask for a PIN, a touch or a passphrase.
func terminal() *plugin.ClientUI {
	say := func(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
	return plugin.NewTerminalUI(say, say)
}

// ParseRecipient reads an age public key, an SSH public key or a plugin's recipient. It runs no plugin.
func ParseRecipient(text string) (recipient age.Recipient, err error) {
	switch text = strings.TrimSpace(text); {
	case strings.HasPrefix(text, "ssh-"):
		recipient, err = agessh.ParseRecipient(text)
	case strings.HasPrefix(text, "age1tag1"), strings.HasPrefix(text, "age1tagpq1"):
		recipient, err = tag.ParseRecipient(text)
	case strings.HasPrefix(text, "age1pq1"):
		recipient, err = age.ParseHybridRecipient(text)
	case strings.Count(text, "1") > 1:
		recipient, err = plugin.NewRecipient(text, terminal())
	default:
		recipient, err = age.ParseX25519Recipient(text)
	}
	if err != nil {
		return nil, errors.New("a recipient is not an age public key (age1...), nor an SSH one of type ssh-ed25519 or ssh-rsa")
	}
	return recipient, nil
}

// IsPrivateKey reports whether a text holds a key that opens files, as opposed to naming one.
func IsPrivateKey(text string) bool {
	text = strings.ToUpper(text)
	return strings.Contains(text, "AGE-SECRET-KEY-") || strings.Contains(text, "AGE-PLUGIN-") && strings.Contains(text, "-1") || strings.Contains(text, "PRIVATE KEY-----")
}

// parseIdentities reads an age identity file, whose lines may be for plugins, or an SSH private key.
func parseIdentities(text string) (identities []age.Identity, err error) {
	if strings.Contains(text, "PRIVATE KEY-----") {
		return sshIdentity([]byte(text))
	}
	for line := range strings.Lines(string(trimText([]byte(text)))) {
		switch line = strings.TrimSpace(line); {
		case line == "" || strings.HasPrefix(line, "#"):
		case strings.HasPrefix(line, "AGE-PLUGIN-"):
			identity, failure := plugin.NewIdentity(line, terminal())
			identities, err = append(identities, identity), errors.Join(err, failure)
		default:
			native, failure := age.ParseIdentities(strings.NewReader(line))
			identities, err = append(identities, native...), errors.Join(err, failure)
		}
	}
	if err != nil || len(identities) == 0 {
		return nil, errors.New("the age key is not an identity (AGE-SECRET-KEY-1... or AGE-PLUGIN-...), nor a private SSH key")
	}
	return identities, nil
}

func sshIdentity(pem []byte) ([]age.Identity, error) {
	identity, err := agessh.ParseIdentity(trimText(pem))
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok && locked.PublicKey != nil {
		identity, err = agessh.NewEncryptedSSHIdentity(locked.PublicKey, trimText(pem), func() ([]byte, error) {
			passphrase, err := terminal().RequestValue("ssh", "The passphrase of your SSH key:", true)
			return []byte(passphrase), err
		})
	}
	if err != nil {
		return nil, errors.New("the SSH key is not an Ed25519 or RSA key in OpenSSH's format")
	}
	return []age.Identity{identity}, nil
}

// backupKey is derived, so that every secrets file has one. It is an SSH key because age has no other kind
// that can be made from a seed.
func backupKey(identitySeed []byte) (ed25519.PrivateKey, error) {
	if len(identitySeed) == 0 {
		return nil, errors.New("only the secrets file opens a snapshot from the bucket")
	}
	seed, err := hkdf.Key(sha256.New, identitySeed, nil, "rekindle backups v1", ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("deriving the key for backups: %w", err)
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

// BackupIdentities open the snapshots that nodes upload, or once did. No node has them.
func (s *Secrets) BackupIdentities() (identities []age.Identity, err error) {
	seeds := append([][]byte{s.IdentitySeed}, s.Retired.IdentitySeeds...)
	if s.Rotation.OtherSeed != nil {
		seeds = append(seeds, s.Rotation.OtherSeed)
	}
	for _, seed := range seeds {
		key, err := backupKey(seed)
		if err != nil {
			return nil, err
		}
		identity, err := agessh.NewEd25519Identity(key)
		if err != nil {
			return nil, err
		}
		identities = append(identities, identity)
	}
	return identities, nil
}

// BackupRecipient returns the SSH public key to which snapshots are encrypted. A new root's counts from the
// first phase, since a snapshot then holds the new identities.
func (s *Secrets) BackupRecipient() (string, error) {
	if s.PublicBackupKey != "" {
		return s.PublicBackupKey, nil
	}
	seed := s.IdentitySeed
	if s.Rotation.Is(RootKind, TrustPhase) {
		seed = s.Rotation.OtherSeed
	}
	key, err := backupKey(seed)
	if err != nil {
		return "", err
	}
	public, err := ssh.NewPublicKey(key.Public())
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))), nil
}
