package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// PodSecurity is a level of Kubernetes' Pod Security Standards.
type PodSecurity string

// The levels.
const (
	Privileged PodSecurity = "privileged"
	Baseline   PodSecurity = "baseline"
	Restricted PodSecurity = "restricted"
)

// StricterThan takes the empty level for Privileged.
func (p PodSecurity) StricterThan(other PodSecurity) bool {
	order := []PodSecurity{Baseline, Restricted}
	return slices.Index(order, p) > slices.Index(order, other)
}

// APIServer holds the settings on which what is stored, was issued or runs depends.
type APIServer struct {
	// EncryptionConfig is the path of the file with the keys for data at rest.
	EncryptionConfig string `json:"encryptionConfig,omitempty"`
	// Issuers are accepted in service-account tokens. The first issues them.
	Issuers []string `json:"issuers,omitempty"`
	// Audiences are the issuers unless they are given.
	Audiences []string `json:"audiences,omitempty"`
	// PodSecurity is the level that Rekindle has it enforce. It is empty in a plan of format 1.
	PodSecurity PodSecurity `json:"podSecurity,omitempty"`
}

// Note takes up one of the API server's arguments, if it is such a setting.
func (a *APIServer) Note(name, value string) {
	switch strings.ReplaceAll(name, "_", "-") {
	case "encryption-provider-config":
		a.EncryptionConfig = value
	case "service-account-issuer":
		a.Issuers = append(a.Issuers, value)
	case "api-audiences":
		a.Audiences = append(a.Audiences, strings.Split(value, ",")...)
	}
}

func (a APIServer) audiences() []string {
	if len(a.Audiences) > 0 {
		return a.Audiences
	}
	return a.Issuers
}

// CheckStored returns an error unless the API server of one plan may follow that of another: it reads
// all that the other has stored and issued, and the other reads what it stores. The second matters
// while they run side by side, and after a rollback. own is the content of EncryptionConfigPath.
func CheckStored(from, to *Plan, own []byte) error {
	if !from.HasUnit(APIServerUnit) || !to.HasUnit(APIServerUnit) {
		return nil
	}
	was, will := from.APIServer, to.APIServer
	for _, issuer := range was.Issuers {
		if !slices.Contains(will.Issuers, issuer) {
			return fmt.Errorf("pods hold tokens from the issuer %s, which would no longer be accepted; "+
				"name it in a second service-account-issuer argument, after the new one", issuer)
		}
	}
	if old := was.audiences(); len(old) > 0 && !slices.ContainsFunc(old, func(a string) bool { return slices.Contains(will.audiences(), a) }) {
		return fmt.Errorf("pods hold tokens for the audience %s, which would no longer be accepted; add it to api-audiences", old[0])
	}
	return checkEncryption(from, to, own)
}

// StoredDigest is the same for plans whose API servers store data and issue tokens alike. It is empty
// for a plan without one.
func (p *Plan) StoredDigest() string {
	if !p.HasUnit(APIServerUnit) {
		return ""
	}
	keys, _ := p.encryptionText(nil) // Rekindle's own is the same on every node
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", p.APIServer.EncryptionConfig, keys, p.APIServer.Issuers, p.APIServer.audiences()))
	return hex.EncodeToString(sum[:])
}
