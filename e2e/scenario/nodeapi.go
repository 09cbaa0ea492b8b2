package scenario

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Secrets reads the cluster's secrets file.
func (c *Cluster) Secrets() *pki.Secrets {
	c.T.Helper()
	secrets, err := c.secrets()
	c.Must(err)
	return secrets
}

func (c *Cluster) secrets() (*pki.Secrets, error) {
	file, err := os.ReadFile(filepath.Join(c.Site.Dir, "cluster.secrets"))
	if err != nil {
		return nil, err
	}
	return pki.ParseSecrets(file, os.Getenv("REKINDLE_AGE_KEY"))
}

// Address returns the address of a node's machine, or else the declared one.
func (c *Cluster) Address(name string) netip.Addr {
	if m := c.Site.Machine(name); m != nil {
		return m.Hardware().Address
	}
	n, _ := c.Site.Node(name) // the zero address fails where it is dialled
	return n.Address
}

// NodeAPI returns the operator's client for whichever node runs on a machine.
func (c *Cluster) NodeAPI(name string) (*nodeapi.Client, error) {
	secrets, err := c.secrets()
	if err != nil {
		return nil, err
	}
	root, err := secrets.Root()
	if err != nil {
		return nil, err
	}
	operator, err := root.Operator()
	if err != nil {
		return nil, err
	}
	creds := nodeapi.Credentials{Created: secrets.Created}
	if creds.Certificate, err = operator.TLS(); err != nil {
		return nil, err
	}
	if creds.Trust, err = pki.ParseTrust([]byte(secrets.RootCA.Bundle())); err != nil {
		return nil, err
	}
	return nodeapi.NewClient(creds, plan.Peer{Address: c.Address(name)}, c.dial), nil
}

// Status asks a node how it is.
func (c *Cluster) Status(ctx context.Context, name string) (nodeapi.Status, error) {
	client, err := c.NodeAPI(name)
	if err != nil {
		return nodeapi.Status{}, err
	}
	defer client.Close()
	return client.Status(ctx)
}

// Waits waits until one of a node's steps is held up with all of these texts in
// its explanation.
func (c *Cluster) Waits(name string, step nodeapi.StepName, texts ...string) {
	c.T.Helper()
	c.Eventually(fmt.Sprintf("%s waits at %s, saying %q", name, step, texts), func(ctx context.Context) error {
		status, err := c.Status(ctx, name)
		if err != nil {
			return err
		}
		var others []string
		for _, s := range status.Steps {
			if s.Name == step && !s.Done {
				return Contains(s.Wait.String(), texts...)
			} else if !s.Done {
				others = append(others, string(s.Name))
			}
		}
		return fmt.Errorf("it waits at [%s]", strings.Join(others, ", "))
	})
}
