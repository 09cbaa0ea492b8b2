package pki

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// Role is a job that a node has.
type Role string

// The roles.
const (
	ControlPlane Role = "control-plane"
	Etcd         Role = "etcd"
	Worker       Role = "worker"
)

const (
	// NodeGroup is the Kubernetes group of all identities.
	NodeGroup = "rekindle:nodes"
	// NodeServerName is in every identity, so that TLS can verify a node whose name the caller
	// does not know yet. It is never looked up.
	NodeServerName = "node.rekindle.invalid"
	// OperatorName is the subject of the operator's certificate for the node API.
	OperatorName = "rekindle:operator"

	nodePrefix = "rekindle:node:"
)

// Identity is who a node is. The generation rises when a removed name is declared again.
type Identity struct {
	Name       string `json:"name"`
	Generation int    `json:"generation"`
	Roles      []Role `json:"roles"`
}

// User is the certificate's common name, and so the identity's user name in Kubernetes.
func (id Identity) User() string {
	return nodePrefix + id.Name + ":" + strconv.Itoa(id.Generation)
}

// Has reports whether the node has a role.
func (id Identity) Has(role Role) bool { return slices.Contains(id.Roles, role) }

// ParseUser is the reverse of User. The result has no roles.
func ParseUser(user string) (Identity, bool) {
	rest, isNode := strings.CutPrefix(user, nodePrefix)
	name, digits, _ := strings.Cut(rest, ":")
	generation, err := strconv.Atoi(digits)
	if !isNode || err != nil || name == "" {
		return Identity{}, false
	}
	return Identity{Name: name, Generation: generation}, true
}

// IdentityOf reads the identity from a certificate that the caller has verified.
func IdentityOf(cert *x509.Certificate) (Identity, bool) {
	id, ok := ParseUser(cert.Subject.CommonName)
	for _, unit := range cert.Subject.OrganizationalUnit {
		id.Roles = append(id.Roles, Role(unit))
	}
	return id, ok
}

// Identity derives a node's certificate and key: the same input always gives the same bytes.
func (r *Root) Identity(id Identity) (KeyPair, error) {
	t := Subject{
		CommonName: id.User(), Organizations: []string{NodeGroup},
		DNSNames: []string{NodeServerName}, Server: true, Client: true,
	}.template()
	for _, role := range id.Roles {
		t.Subject.OrganizationalUnit = append(t.Subject.OrganizationalUnit, string(role))
	}
	return r.derive(t)
}

// Operator derives the operator's certificate for the node API. It has no rights in Kubernetes.
func (r *Root) Operator() (KeyPair, error) {
	return r.derive(Subject{CommonName: OperatorName, Client: true}.template())
}

func (r *Root) derive(t *x509.Certificate) (KeyPair, error) {
	seed, err := hkdf.Key(sha256.New, r.seed, nil, t.Subject.CommonName, ed25519.SeedSize)
	if err != nil {
		return KeyPair{}, fmt.Errorf("deriving the key of %s: %w", t.Subject.CommonName, err)
	}
	key := ed25519.NewKeyFromSeed(seed)
	serial := sha256.Sum256([]byte(t.Subject.String()))
	t.SerialNumber = new(big.Int).SetBytes(serial[:16])
	t.NotBefore, t.NotAfter = r.cert.NotBefore, r.cert.NotAfter
	cert, err := sign(t, r.cert, key.Public(), r.key)
	if err != nil {
		return KeyPair{}, err
	}
	keyPEM, err := EncodeKey(key)
	return KeyPair{Cert: cert, Key: keyPEM}, err
}
