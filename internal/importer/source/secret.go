package source

import "regexp"

// Reasons for leaving a secret behind.
const (
	Secret = "secrets are never copied"
	Vault  = "vault values are never read"
)

var (
	// Most words count only at the end of a name: token-auth-file is a path, and rke2_token is not.
	secretName = regexp.MustCompile(`(?i)passw(or)?d|passphrase|(^|_)vault(_|$)|` +
		`(pass|pwd|token|secret|key|credentials?|header|auth)([-_]?(data|hash|value|b64|base64))?$`)
	secretText = regexp.MustCompile(`(?i)-----BEGIN|\$ANSIBLE_VAULT|ENC\[|` +
		`://\S*@|^\s*[^\s/]+:\S*@|[?&;][a-z_-]*(token|key|secret|password|sig|signature)=`)
)

// NamesSecret reports whether a setting of this name usually holds a password, token or key.
func NamesSecret(name string) bool { return secretName.MatchString(name) }

// HoldsSecret reports whether text looks like a key, an encrypted value or a URL with credentials.
func HoldsSecret(text string) bool { return secretText.MatchString(text) }
