package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"

	"github.com/rekindle-k8s/rekindle/pki"
)

// Ref names one plan of an owner, as the lock file does.
type Ref struct {
	Serial int `json:"serial"`
	// Hash is what Plan.Hash returns.
	Hash string `json:"hash"`
}

// IsZero reports whether there is no plan.
func (r Ref) IsZero() bool { return r == Ref{} }

// Ref names the envelope's plan, whatever its format.
func (e Envelope) Ref() Ref {
	sum := sha256.New()
	for _, part := range [][]byte{[]byte(e.Firstboot), e.Body, []byte("\n")} {
		sum.Write(part)
	}
	return Ref{Serial: e.Serial, Hash: hex.EncodeToString(sum.Sum(nil))}
}

// Opened is a sealed plan whose signature was checked.
type Opened struct {
	Sealed []byte
	// Envelope lacks its body, which may be large.
	Envelope Envelope
	Ref      Ref
	// Plan is nil if its format is newer than this program. Only the firstboot that the envelope
	// names can then read it.
	Plan *Plan
	// Node and Cluster are the parts of a plan that every format keeps: whose it is.
	Node    Record
	Cluster Cluster
}

// Open is Unseal for a plan that may be too new to read.
func Open(trust *pki.Trust, sealed []byte) (*Opened, error) {
	envelope, p, err := Unseal(trust, sealed)
	if err != nil && envelope.Format <= Format {
		return nil, err
	}
	opened := &Opened{Sealed: sealed, Envelope: envelope, Ref: envelope.Ref(), Plan: p}
	opened.Envelope.Body = nil
	if p != nil {
		opened.Node, opened.Cluster = p.Node, p.Cluster
		return opened, nil
	}
	var kept struct {
		Node    *Record  `json:"node"`
		Cluster *Cluster `json:"cluster"`
	}
	kept.Node, kept.Cluster = &opened.Node, &opened.Cluster
	if json.Unmarshal(envelope.Body, &kept) != nil || opened.Node.Name == "" {
		return nil, errors.Join(err, errors.New("it does not say whose it is"))
	}
	return opened, nil
}
