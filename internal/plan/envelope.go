package plan

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/rekindle-k8s/rekindle/pki"
)

// Envelope carries a plan. Its shape never changes, so that any firstboot can verify any plan and
// learn which firstboot it is meant for.
type Envelope struct {
	// Format is the one that a program must know in order to read the body. Any other leaves every
	// decision to the firstboot that the envelope names. The body's own may be later.
	Format int `json:"format"`
	Serial int `json:"serial"`
	// Firstboot is the SHA-256, in hex, of the firstboot that runs the plan.
	Firstboot string          `json:"firstboot"`
	Body      json.RawMessage `json:"body"`
}

func (Envelope) kind() string { return "rekindle-plan" }

// Body returns the plan as an envelope holds it.
func (p *Plan) Body() ([]byte, error) {
	body, err := json.Marshal(p)
	if err != nil {
		return nil, fmt.Errorf("encoding the plan of %s: %w", p.Node.Name, err)
	}
	return body, nil
}

// Seal returns the content of EnvelopePath.
func Seal(root *pki.Root, p *Plan, serial int, firstboot string) ([]byte, error) {
	body, err := p.Body()
	if err != nil {
		return nil, err
	}
	return Envelope{Format: Format, Serial: serial, Firstboot: firstboot, Body: body}.Seal(root)
}

// Seal signs the envelope.
func (e Envelope) Seal(root *pki.Root) ([]byte, error) {
	signed, err := Sign(root, e)
	if err != nil {
		return nil, err
	}
	sealed, err := json.Marshal(signed)
	return append(sealed, '\n'), err
}

// Unseal is the reverse of Seal. The envelope is returned even if its plan is too new to read.
func Unseal(trust *pki.Trust, sealed []byte) (Envelope, *Plan, error) {
	var signed Signed[Envelope]
	if err := json.Unmarshal(sealed, &signed); err != nil {
		return Envelope{}, nil, fmt.Errorf("reading the plan's envelope: %w", err)
	}
	envelope, err := signed.Open(trust)
	if err != nil {
		return Envelope{}, nil, err
	}
	if envelope.Format > Format {
		return envelope, nil, fmt.Errorf("the plan has format %d, and this firstboot reads format %d", envelope.Format, Format)
	}
	var p Plan
	if err := json.Unmarshal(envelope.Body, &p); err != nil {
		return envelope, nil, fmt.Errorf("reading the plan: %w", err)
	}
	if len(p.Node.Addresses) == 0 && (p.Node.Pool == nil || len(p.Node.Pool.Ranges) == 0) {
		return envelope, nil, errors.New("the plan gives the node no address")
	}
	if p.Format == 1 {
		if err := p.migrate(); err != nil {
			return envelope, nil, fmt.Errorf("migrating the plan from format 1: %w", err)
		}
	}
	return envelope, &p, nil
}
