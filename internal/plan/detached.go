package plan

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
)

// A config that is too large for its platform leaves its envelope among the artifacts. Anyone may
// read those, so it is encrypted with a key that only the config holds.
const (
	// DetachedUnit downloads the envelope to DetachedPath and decrypts it to EnvelopePath.
	DetachedUnit    = "rekindle-plan.service"
	DetachedPath    = StateDir + "/detached-plan"
	DetachedKeyPath = SecretsDir + "/detached-plan.key"
)

// detachedFormat starts the encrypted envelope, and is authenticated with it.
const detachedFormat = "rekindle-detached-plan-v1\n"

// Detach encrypts an envelope. The key follows from the secret and the envelope, so that the same
// input gives the same bytes and no key encrypts two envelopes.
func Detach(envelope, secret []byte) (encrypted, key []byte, err error) {
	salt := sha256.Sum256(envelope)
	if key, err = oneKey(secret, salt[:], detachedFormat); err != nil {
		return nil, nil, err
	}
	aead, nonce, err := oneUse(key)
	if err != nil {
		return nil, nil, err
	}
	return aead.Seal([]byte(detachedFormat), nonce, envelope, []byte(detachedFormat)), key, nil
}

// Attach is the reverse of Detach.
func Attach(encrypted, key []byte) ([]byte, error) {
	aead, nonce, err := oneUse(key)
	if err != nil {
		return nil, fmt.Errorf("reading the key of the detached plan: %w", err)
	}
	header := min(len(encrypted), len(detachedFormat))
	envelope, err := aead.Open(nil, nonce, encrypted[header:], encrypted[:header])
	if err != nil {
		return nil, errors.New("the detached plan is damaged, or belongs to another config")
	}
	return envelope, nil
}

// oneKey derives the key for the one message that has a salt as its digest.
func oneKey(secret, salt []byte, purpose string) ([]byte, error) {
	if len(secret) == 0 {
		return nil, errors.New("there is no secret to encrypt with")
	}
	return hkdf.Key(sha256.New, secret, salt, purpose, 32)
}

// oneUse returns AES-GCM with a nonce of zeros, which is safe for a key that encrypts one message.
func oneUse(key []byte) (aead cipher.AEAD, nonce []byte, err error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, nil, err
	}
	if aead, err = cipher.NewGCM(block); err != nil {
		return nil, nil, err
	}
	return aead, make([]byte, aead.NonceSize()), nil
}
