package agent

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"os"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/change/trial"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/clone"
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
	embedded, err := plan.Open(c.credentials.Trust, sealed)
	if err == nil && embedded.Plan == nil {
		err = fmt.Errorf("the plan has format %d, and this firstboot reads format %d", embedded.Envelope.Format, plan.Format)
	}
	if err != nil {
		return c, fmt.Errorf("%s: %w", plan.EnvelopePath, err)
	}
	p := embedded.Plan
	if id, _ := pki.IdentityOf(c.credentials.Certificate.Leaf); id.User() != p.Node.User() {
		return c, fmt.Errorf("the plan is that of %s, and the identity that of %s", p.Node.User(), id.User())
	}
	c.store = trial.NewStore(c.credentials.Trust, embedded)
	c.plan, c.serial, c.credentials.Created = p, embedded.Ref.Serial, p.Cluster.Created
	return c, nil
}

// begin replaces the embedded plan with the one that this run is for.
func (c *config) begin(ctx context.Context) (err error) {
	if c.running, err = c.store.Begin(ctx); err != nil {
		return err
	}
	c.plan, c.serial = c.running.Plan, c.running.Ref.Serial
	return nil
}

// resolve turns a pool's plan into this machine's, and leaves any other as it is.
func (c *config) resolve() error {
	if c.plan.Node.Pool == nil {
		return nil
	}
	found, err := clone.Find(c.plan)
	c.plan, c.credentials.Clone = c.plan.Resolve(found.Clone), found.Name
	return err
}

// etcdCAKey is read when it is needed, so that a node with a damaged one still answers and says so.
func etcdCAKey() ([]byte, error) {
	text, err := os.ReadFile(plan.EtcdCA.KeyPath())
	if err != nil {
		return nil, err
	}
	key, _ := pem.Decode(text)
	if key == nil {
		return nil, fmt.Errorf("%s holds no key; reimage the machine", plan.EtcdCA.KeyPath())
	}
	return key.Bytes, nil
}
