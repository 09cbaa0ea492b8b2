package agent

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/trial"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// config is what the machine was given.
type config struct {
	// plan is the embedded one until begin, and then the one in running.
	plan        *plan.Plan
	running     *plan.Opened
	store       *trial.Store
	serial      int
	identity    []byte
	credentials nodeapi.Credentials
}

func loadConfig() (config, error) {
	c, err := readConfig()
	if errors.Is(err, os.ErrPermission) {
		return c, fmt.Errorf("%w; run this as root", err)
	} else if err != nil {
		return c, fmt.Errorf("this machine's config is incomplete or damaged: %w; reimage it", err)
	}
	return c, nil
}

func readConfig() (c config, err error) {
	roots, err := os.ReadFile(plan.RootCAPath)
	if err != nil {
		return c, err
	}
	if c.credentials.Trust, err = pki.ParseTrust(roots); err != nil {
		return c, fmt.Errorf("%s: %w", plan.RootCAPath, err)
	}
	if c.identity, err = os.ReadFile(plan.IdentityPath); err != nil {
		return c, err
	}
	if c.credentials.Certificate, err = tls.X509KeyPair(c.identity, c.identity); err != nil {
		return c, fmt.Errorf("%s: %w", plan.IdentityPath, err)
	}
	sealed, err := os.ReadFile(plan.EnvelopePath)
	if err != nil {
		return c, err
	}
	envelope, p, err := plan.Unseal(c.credentials.Trust, sealed)
	if err != nil {
		return c, fmt.Errorf("%s: %w", plan.EnvelopePath, err)
	}
	if id, _ := pki.IdentityOf(c.credentials.Certificate.Leaf); id.User() != p.Node.User() {
		return c, fmt.Errorf("the plan is that of %s, and the identity that of %s", p.Node.User(), id.User())
	}
	c.store = trial.NewStore(c.credentials.Trust, &plan.Opened{Sealed: sealed, Envelope: envelope, Ref: envelope.Ref(), Plan: p, Node: p.Node, Cluster: p.Cluster})
	c.plan, c.serial, c.credentials.Created = p, envelope.Serial, p.Cluster.Created
	return c, nil
}
