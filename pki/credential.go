package pki

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Access is how much somebody may do through the node API. Each level may do all that those before it may.
type Access string

// The levels. Only the secrets file has FullAccess.
const (
	ReaderAccess   Access = "reader"
	BackupAccess   Access = "backup"
	OperatorAccess Access = "operator"
	FullAccess     Access = "full"
)

// CredentialRoles are the levels that a credential can have.
var CredentialRoles = []Access{ReaderAccess, BackupAccess, OperatorAccess}

// Allows reports whether the level has the rights of another. One that is not known has none.
func (a Access) Allows(needed Access) bool {
	order := append(slices.Clone(CredentialRoles), FullAccess)
	return slices.Contains(order, needed) && slices.Index(order, a) >= slices.Index(order, needed)
}

// The groups in Kubernetes. A control plane acts in the first two for the holders of credentials.
const (
	ReaderGroup   = "rekindle:readers"
	OperatorGroup = "rekindle:operators"
	ViewerGroup   = "rekindle:viewers"
)

const (
	credentialFormat = 1
	credentialPrefix = "rekindle:credential:"
	// revokedPrefix cannot begin a node's name.
	revokedPrefix = "credential/"
)

// Holder is whom a credential is for.
type Holder struct {
	Name string `json:"name"`
	Role Access `json:"role"`
	// Issued is in seconds since 1970. A revocation covers a name's credentials up to such a time.
	Issued  int       `json:"issued"`
	Expires time.Time `json:"expires"`
}

// User is the holder's name in logs.
func (h Holder) User() string { return credentialPrefix + h.Name }

// Identity is what a tombstone must cover to revoke the credential.
func (h Holder) Identity() Identity {
	return Identity{Name: revokedPrefix + h.Name, Generation: h.Issued}
}

// RevokedName returns whose credentials a tombstone with some name revokes, unless it is a node's.
func RevokedName(tombstone string) (string, bool) { return strings.CutPrefix(tombstone, revokedPrefix) }

// HolderOf reads the holder from a certificate that the caller has verified.
func HolderOf(cert *x509.Certificate) (Holder, bool) {
	rest, isCredential := strings.CutPrefix(cert.Subject.CommonName, credentialPrefix)
	name, digits, _ := strings.Cut(rest, ":")
	issued, err := strconv.Atoi(digits)
	roles := cert.Subject.OrganizationalUnit
	if !isCredential || err != nil || len(roles) != 1 || !slices.Contains(CredentialRoles, Access(roles[0])) {
		return Holder{}, false
	}
	return Holder{Name: name, Role: Access(roles[0]), Issued: issued, Expires: cert.NotAfter}, true
}

// Credential is a file that stands in for the secrets file, for some commands and for some time.
type Credential struct {
	Format int `json:"format"`
	// Holder repeats what the certificate says, for people.
	Holder Holder  `json:"holder"`
	Pair   KeyPair `json:"keyPair"`
	// Cluster holds the CAs' certificates.
	Cluster *Secrets `json:"cluster"`
}

// Credential makes a new key for a holder. Its certificate is in no group, so by itself it has no rights in Kubernetes.
func (s *Secrets) Credential(h Holder) (*Credential, error) {
	root, err := s.Root()
	if err != nil {
		return nil, err
	}
	public, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("making a key for %s: %w", h.Name, err)
	}
	t := Subject{CommonName: h.User() + ":" + strconv.Itoa(h.Issued), Client: true}.template()
	// A node whose clock is behind must still be able to say so.
	t.Subject.OrganizationalUnit, t.NotBefore, t.NotAfter = []string{string(h.Role)}, root.cert.NotBefore, h.Expires
	c := &Credential{Format: credentialFormat, Holder: h}
	var signing, encoding, copying error
	c.Pair.Cert, signing = sign(t, root.cert, public, root.key)
	c.Pair.Key, encoding = EncodeKey(key)
	c.Cluster, copying = s.Public()
	return c, errors.Join(signing, encoding, copying)
}

// Marshal returns the file.
func (c *Credential) Marshal() ([]byte, error) {
	text, err := json.MarshalIndent(c, "", "  ")
	return append(text, '\n'), err
}

// ParseCredential reads the file. No error quotes it.
func ParseCredential(file []byte) (*Credential, error) {
	var c Credential
	if err := json.Unmarshal(trimText(file), &c); c.Format > credentialFormat {
		return nil, fmt.Errorf("the credential has format %d, which needs a newer rekindle", c.Format)
	} else if err != nil || c.Format < 1 || c.Cluster == nil || !c.Cluster.IsPublic() {
		return nil, errors.New("this is not a file from `rekindle credential`, or it is damaged")
	}
	pair, err := c.Pair.TLS()
	valid := err == nil
	if valid {
		c.Holder, valid = HolderOf(pair.Leaf)
	}
	if _, err := c.Cluster.Trust(); err != nil || !valid {
		return nil, errors.New("the credential is damaged")
	}
	return &c, nil
}
