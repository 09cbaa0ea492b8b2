package pki

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"filippo.io/age"
	"filippo.io/age/armor"
)

// ErrEncrypted means that a secrets file is encrypted and no age key was given.
var ErrEncrypted = errors.New("the secrets file is encrypted")

// Marshal returns the secrets file, encrypted if any age recipients are given.
func (s *Secrets) Marshal(recipients []string) ([]byte, error) {
	written := *s
	written.Recipients = recipients
	plain, err := json.MarshalIndent(written, "", "  ")
	if err != nil {
		return nil, fmt.Errorf("encoding the secrets: %w", err)
	}
	plain = append(plain, '\n')
	if len(recipients) == 0 {
		return plain, nil
	}
	to := make([]age.Recipient, len(recipients))
	for i, text := range recipients {
		if to[i], err = ParseRecipient(text); err != nil {
			return nil, err
		}
	}
	var out bytes.Buffer
	armored := armor.NewWriter(&out)
	w, err := age.Encrypt(armored, to...)
	if err != nil {
		return nil, fmt.Errorf("encrypting the secrets: %w", err)
	}
	_, err = w.Write(plain)
	if err = errors.Join(err, w.Close(), armored.Close()); err != nil {
		return nil, fmt.Errorf("encrypting the secrets: %w", err)
	}
	return out.Bytes(), nil
}

// IsEncrypted reports whether a secrets file is age-encrypted.
func IsEncrypted(file []byte) bool {
	file = trimText(file)
	return bytes.HasPrefix(file, []byte(armor.Header)) || bytes.HasPrefix(file, []byte("age-encryption.org/"))
}

func trimText(file []byte) []byte {
	return bytes.TrimLeft(file, "\ufeff \t\r\n")
}

// ParseSecrets reads a secrets file. ageKey is the text of an age identity file or a private SSH key, or empty.
// No error quotes the file.
func ParseSecrets(file []byte, ageKey string) (*Secrets, error) {
	if IsEncrypted(file) {
		var err error
		if file, err = decrypt(trimText(file), ageKey); err != nil {
			return nil, err
		}
	}
	file = trimText(file)
	var version struct {
		Format int `json:"format"`
	}
	if json.Unmarshal(file, &version) != nil || version.Format == 0 {
		return nil, errors.New("this is not a secrets file, or it is damaged")
	}
	if version.Format != firstFormat && version.Format != rotatedFormat {
		return nil, fmt.Errorf("the secrets file has format %d, which needs a newer rekindle", version.Format)
	}
	var s Secrets
	if json.Unmarshal(file, &s) != nil {
		return nil, errors.New("the secrets file is damaged: a value has the wrong type")
	}
	if err := s.check(); err != nil {
		return nil, fmt.Errorf("the secrets file is damaged: %w", err)
	}
	return &s, nil
}

func decrypt(file []byte, ageKey string) ([]byte, error) {
	if ageKey == "" {
		return nil, ErrEncrypted
	}
	identities, err := parseIdentities(ageKey)
	if err != nil {
		return nil, err
	}
	var in io.Reader = bytes.NewReader(file)
	if bytes.HasPrefix(file, []byte(armor.Header)) {
		in = armor.NewReader(in)
	}
	r, err := age.Decrypt(in, identities...)
	if err == nil {
		file, err = io.ReadAll(r)
	}
	if err != nil {
		return nil, fmt.Errorf("decrypting the secrets file: %w", err)
	}
	return file, nil
}
