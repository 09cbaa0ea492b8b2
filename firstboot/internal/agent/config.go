package agent

import (
	"context"
	"crypto/tls"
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
	keys        trial.Keys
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
	var keys trial.Keys
	if keys.Trust, err = pki.ParseTrust(roots); err != nil {
		return c, fmt.Errorf("%s: %w", plan.RootCAPath, err)
	}
	if keys.Identity, err = os.ReadFile(plan.IdentityPath); err != nil {
		return c, err
	}
	if err := c.use(keys); err != nil {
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
	c.plan, c.serial, c.credentials.Created = p, embedded.Ref.Serial, p.Cluster.Created
	c.store, err = trial.NewStore(keys, embedded)
	return c, err
}

func (c *config) use(keys trial.Keys) (err error) {
	c.keys, c.credentials.Trust = keys, keys.Trust
	c.credentials.Certificate, err = tls.X509KeyPair(keys.Identity, keys.Identity)
	return err
}

// begin replaces the embedded plan with the one that this run is for, and the config's keys with that plan's.
func (c *config) begin(ctx context.Context) (err error) {
	if c.running, err = c.store.Begin(ctx); err != nil {
		return err
	}
	c.plan, c.serial = c.running.Plan, c.running.Ref.Serial
	keys, err := c.store.KeysOf(c.running)
	if err != nil {
		return err
	}
	return c.use(keys)
}

// useKeysOf is for a process that calls the running firstboot. It keeps the config's keys if it cannot read the plan.
func (c *config) useKeysOf(pick func(trial.State) plan.Ref) error {
	state, _ := c.store.State() // as for Begin, a damaged one means the embedded plan
	p, err := c.store.Plan(pick(state))
	if err != nil || p.Plan == nil {
		return nil
	}
	keys, err := c.store.KeysOf(p)
	if err != nil {
		return err
	}
	return c.use(keys)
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

// planKeys reads the config's etcd CA when it is needed, so that a node with a damaged one still answers and says so.
func (c *config) planKeys() ([][]byte, error) {
	if c.keys.PlanKeys != nil {
		return c.keys.PlanKeys, nil
	}
	text, err := os.ReadFile(plan.EtcdCA.KeyPath())
	if err != nil {
		return nil, err
	}
	key, err := pki.FirstPlanKey(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; reimage the machine", plan.EtcdCA.KeyPath(), err)
	}
	return [][]byte{key}, nil
}
